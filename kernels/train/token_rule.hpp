// A rule that says which new tokens may be made. It is an automaton that reads a token letter by letter.
#pragma once

#include <algorithm>
#include <vector>

#include "base/utf8.hpp"

namespace bytemill {

struct TokenRule {
  static constexpr uint32_t kStart = 1;  // State 0 is the one that forbids whatever follows.

  bool by_character;             // or else a letter is a byte
  std::vector<uint8_t> classes;  // of each letter; those past the end have the last one
  std::vector<uint16_t> next;    // a row for each state, with a column for each class
  std::vector<uint8_t> allowed;  // for each state, whether a token may end in it

  bool allows(std::string_view left, std::string_view right) const {
    const size_t row = next.size() / allowed.size();
    size_t state = kStart;
    for (const std::string_view text : {left, right}) {
      for (size_t at = 0; at < text.size() && state;) {
        const Char letter = by_character ? read_char(bytes_of(text) + at) : Char{bytes_of(text)[at], 1};
        state = next[state * row + classes[std::min<size_t>(letter.code, classes.size() - 1)]];
        at += letter.size;
      }
    }
    return allowed[state];
  }
};

}  // namespace bytemill
