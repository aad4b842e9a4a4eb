// WordLevel: a piece is one token, or else unknown.
#pragma once

#include "models/model.hpp"
#include "models/trie.hpp"

namespace bytemill {

// `unknown` may be kNoToken.
std::unique_ptr<Model> make_word_level(Trie tokens, uint32_t unknown);

}  // namespace bytemill
