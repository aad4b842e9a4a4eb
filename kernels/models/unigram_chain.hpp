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
// Those are cached like any ids, and they spell the text. `settle` then goes through them in order, and adds
// up their scores as the library would, at about a nanosecond each. At an unsettled byte, and wherever the
// sum is so large that the library might count from zero again, it spells the text between the nearest places
// that no token crosses, and searches that from the true sum.
#pragma once

#include "models/unigram.hpp"

namespace bytemill {

// The tokens are laid out as in `vocabulary::Tokens`. No token has byte x before byte y, and no character,
// unless joins[256 * x + y]. The model has an unknown token. Its provisional ids include 512 after its own.
std::unique_ptr<Model> make_chained_unigram(UnigramTables tables, std::string token_data,
                                            std::vector<uint32_t> token_bounds, std::vector<uint8_t> joins);

}  // namespace bytemill
