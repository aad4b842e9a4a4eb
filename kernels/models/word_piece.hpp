// WordPiece: take the longest token that a piece starts with, and go on after it.
#pragma once

#include "models/model.hpp"
#include "models/trie.hpp"

namespace bytemill {

struct WordPieceTables {
  Trie tokens;
  std::string prefix;   // that all tokens but the first of a piece have, such as "##"
  uint32_t unknown;     // for the whole piece, if at some place no token fits; or kNoToken
  size_t longest_word;  // in letters; a longer piece is unknown too
};

std::unique_ptr<Model> make_word_piece(WordPieceTables tables);

}  // namespace bytemill
