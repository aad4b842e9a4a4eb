// Unigram on the parts of words, for a model of tokenizers whose every piece starts with a mark.
//
// Code is full of words such as "self.items[index]," that never come again, though their parts do. So a word
// is cut where no token crosses, and each part gets provisional ids. The first part's sums are those of the
// whole word. A later part's start from zero instead of from the sum so far, which matters only if two paths
// tie. Such a part is followed by `unsettled`, and `settle` then searches its whole word again.
#pragma once

#include "models/unigram_provisional.hpp"

namespace bytemill {

// The model has an unknown token with a negative score, and `mark` is a token.
std::unique_ptr<Model> make_unigram_of_parts(ProvisionalTables tables, std::string mark);

}  // namespace bytemill
