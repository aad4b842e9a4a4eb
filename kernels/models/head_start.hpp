// The first merges of byte-level BPE, made in one pass: a pair of bytes, or a character of three, starts as
// one token wherever its neighbours cannot prevent that. vocabulary/early_merges.cpp makes the tables,
// and says why the ids stay the same.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "base/memory.hpp"

namespace bytemill {

struct HeadStart {
  static constexpr uint8_t kSeparator = 0xFF;

  // For the bytes x y. The pairs that may start early are numbered in order of rank.
  struct alignas(8) BytePair {
    uint16_t number;  // of x y, or 0xFFFF
    uint16_t after;   // a pair y z is safe from x if its number is below this
    uint16_t before;  // a pair w x is safe from y if its number is below this
    uint16_t unused = 0;
  };

  std::vector<BytePair> pairs;  // at x + 256 * y; empty if the model is not plain byte-level BPE
  std::vector<uint32_t> ids;    // of the 256 bytes, and then of the pairs

  // The entry of a code point below U+10000 has its token in the low 21 bits. The bits above are the kinds
  // of neighbouring byte that could merge with an end of the character first.
  std::vector<uint64_t> characters;
  std::vector<uint64_t> neighbour_kinds;  // 256 for the byte before, and 256 for the byte after

  // Each word of `text` is followed by kSeparator, and two more of those can be read after the last. Appends
  // their symbols, each word's followed by kNoToken, and notes their places in `ends`, which has one to
  // spare.
  void append(std::string_view text, Ids& symbols, std::span<uint32_t> ends) const;
};

}  // namespace bytemill
