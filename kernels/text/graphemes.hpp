// The boundaries of Unicode's extended grapheme clusters (UAX #29), except that flags are not paired.
#pragma once

#include <string_view>

#include "tables/code_table.hpp"

namespace bytemill {

struct Graphemes {
  // compiler/charsmaps.py lists these in the same order.
  enum Kind : uint8_t {
    kOther,
    kControl,
    kExtend,
    kJoiner,
    kSpacingMark,
    kPrepend,
    kPictograph,
    kConsonant,
    kLeadingJamo,
    kVowelJamo,
    kTrailingJamo,
    kOpenSyllable,
    kClosedSyllable,
  };
  struct Entry {
    uint8_t kind : 4;
    uint8_t links : 1;        // a virama, which makes one conjunct of two consonants
    uint8_t in_conjunct : 1;  // it may stand between those
  };

  CodeTable<Entry> entries;

  // `text` is valid, and `at` is not inside a character.
  bool is_boundary(std::string_view text, size_t at) const;
};

}  // namespace bytemill
