// SentencePiece's normalization rules, each of which replaces a short string, its key, with another.
//
// The two libraries apply the same rules differently. sentencepiece takes the longest key at each place.
// tokenizers replaces a whole grapheme of under six bytes by the rule of the shortest key that it starts
// with, and otherwise only single characters. With a rule for U+FB01, it turns U+FB01 U+0301 into "fi".
#pragma once

#include <optional>

#include "text/graphemes.hpp"
#include "text/text.hpp"

namespace bytemill {

// The keys are an automaton over characters, which compiler/charsmaps.py has checked. State 0 is dead.
struct Charsmap {
  struct Entry {
    uint32_t state : 21;     // after this character, as the first of a key
    uint32_t continues : 1;  // some key has it after its first character
    uint32_t alerts : 1;     // it continues a key, is one by itself, or starts a kept string
  };
  struct Replacement {
    uint32_t offset, size;  // in `spellings`
  };
  static constexpr uint32_t kNoRule = UINT32_MAX;  // as an offset
  // The start for strings that are kept as they are, whatever keys they hold: user-defined pieces.
  static constexpr uint32_t kKept = 1;

  CodeTable<Entry> entries;
  std::vector<uint64_t> edges;            // sorted; state << 42 | character << 21 | next state
  std::vector<Replacement> replacements;  // for each state
  std::string spellings;
  bool has_kept;
  std::optional<Graphemes> graphemes;  // for the way of tokenizers
  std::string prefix;                  // goes before the text, even if the rules leave nothing of it
  bool passes_ascii = false;           // no character from the space to the tilde alerts
};

Text apply_charsmap(const Charsmap& map, const Text& text, Draft& draft);

// Whether the rules delete the text's first character, after which tokenizers has all its offsets too low.
// The parts of such a text cannot be traced each by itself.
bool shifts_offsets(const Charsmap& map, const Text& text);

}  // namespace bytemill
