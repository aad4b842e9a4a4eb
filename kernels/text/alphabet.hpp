// Matching a pattern in a piece as the steps after ByteLevel see it: with one letter for each byte.
#pragma once

#include "text/matcher.hpp"

namespace bytemill {

// `letters` has the UTF-8 of each byte's letter. The matches are in bytes of the piece, which need not be
// UTF-8, and so they may part a character.
inline Matcher over_alphabet(Matcher matcher, std::vector<std::string> letters) {
  return {Finder([matcher = std::move(matcher), letters = std::move(letters)](std::string_view piece) {
    std::string spelled;
    for (const char byte : piece) spelled += letters[uint8_t(byte)];
    std::vector<int64_t> bounds;
    size_t byte = 0, place = 0;  // the same position, in `piece` and in `spelled`
    matcher.each(spelled, [&](size_t start, size_t end) {
      for (const size_t bound : {start, end}) {
        while (place < bound) place += letters[uint8_t(piece[byte++])].size();
        bounds.push_back(int64_t(byte));
      }
    });
    return bounds;
  })};
}

}  // namespace bytemill
