// Unigram: of all the ways to spell a piece with tokens, take the one whose scores have the greatest sum.
//
// Rounding decides between ways that tie, such as "a" + "aa" and "aa" + "a". So the sums are taken in the
// reference's order and precision, from the start of the piece, and only unigram_provisional.hpp parts a
// piece.
#pragma once

#include "models/model.hpp"
#include "models/trie.hpp"

namespace bytemill {

struct UnigramTables {
  Trie tokens;
  // By id, and then `unknown_score`. Prefixes that are no token look that up, which spares the loops a
  // branch.
  std::vector<double> scores;
  // A letter that is not a token itself may be left unknown. A run of such letters gives one id.
  uint32_t unknown;  // or kNoToken
  double unknown_score;
  std::vector<uint32_t> fallback;  // the id of each byte, to spell an unknown run with; or empty
  bool sentencepiece;              // follow that library, which adds in 32 bits, and not tokenizers
};

std::unique_ptr<Model> make_unigram(UnigramTables tables);

}  // namespace bytemill
