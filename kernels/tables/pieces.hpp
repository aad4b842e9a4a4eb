// Many short texts in one buffer, so that a loop can run over all of them without a branch at each end.
#pragma once

#include "base/memory.hpp"
#include "base/utf8.hpp"

namespace bytemill {

// Each is valid UTF-8, is not empty, and is followed by kSeparator.
struct Pieces {
  static constexpr uint8_t kSeparator = 0xFF;
  static constexpr size_t kStep = 32;  // they are copied this many bytes at a time

  struct Piece {
    uint32_t start, size;
    uint32_t origin;  // the caller's number for the text that it is a part of
  };

  Buffer<char> text;
  Buffer<Piece> list;

  std::string_view operator[](const Piece& piece) const { return {text.data() + piece.start, piece.size}; }

  // Empties it, and makes room for pieces that have up to `bytes` in all.
  void restart(size_t bytes) {
    text.size = list.size = 0;
    text.room(2 * bytes + kStep);
    list.room(bytes);
  }

  // Reads up to kStep bytes past the piece.
  void add(std::string_view piece, uint32_t origin) {
    char* const out = text.end();
    list[list.size++] = {uint32_t(text.size), uint32_t(piece.size()), origin};
    text.size += piece.size() + 1;
    size_t at = 0;
    do std::memcpy(out + at, piece.data() + at, kStep);
    while ((at += kStep) < piece.size());
    out[piece.size()] = char(kSeparator);
  }
};

}  // namespace bytemill
