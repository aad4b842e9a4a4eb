// SentencePiece's Unigram, through the caches.
//
// That library adds the scores of a whole passage into one float. Rounding decides between paths that nearly
// tie, so the ids of a word can depend on all the text before it. But few do. The model is therefore
// *chained*: a passage is cut where no token crosses, and each segment gets provisional ids by itself.
//
//     a segment whose best path wins by more than rounding could change    the tokens of that path
//     an unknown letter in such a segment                                  its bytes, as unknown bytes
//     any other segment                                                    its bytes, as unsettled bytes
//
// `settle` then goes through them in order, and adds
// up their scores as the library would, at about a nanosecond each. At an unsettled byte, and wherever the
// sum is so large that the library might count from zero again, it spells the text between the nearest places
// that no token crosses, and searches that from the true sum.
#pragma once

#include "models/unigram_provisional.hpp"

namespace bytemill {

// The model has an unknown token. No token or character has byte x before byte y unless joins[256 * x + y].
std::unique_ptr<Model> make_chained_unigram(ProvisionalTables tables, std::vector<uint8_t> joins);

}  // namespace bytemill
