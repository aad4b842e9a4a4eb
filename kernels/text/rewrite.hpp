// The steps that change a text: normalizers, and the parts of pre-tokenizers that add to it.
#pragma once

#include <variant>

#include "text/charsmap.hpp"
#include "text/matcher.hpp"
#include "text/matches.hpp"
#include "text/text.hpp"

namespace bytemill {

// A normal form of Unicode, or lower case: expand each character, sort the marks, and compose.
struct CharMap {
  struct Entry {
    uint32_t mark : 8;      // the combining class
    uint32_t unstable : 1;  // it may change, or compose with what precedes it
    uint32_t size : 5;      // of its expansion, or 0 if it stands for itself
    uint32_t offset : 18;   // in `expansions`
  };

  Rules triggers;  // match at least where a mark or an unstable character starts
  CodeTable<Entry> entries;
  std::vector<uint32_t> expansions;
  std::vector<uint64_t> compositions;  // sorted; first << 42 | second << 21 | whole
};

struct Prepend {
  std::string text;
  bool unless_present;
  bool only_at_start;  // of the document
};

struct Replace {
  Matcher matcher;
  std::string content;
};

struct Strip {
  bool left, right;
};

// Removes a character from the ends of a text, and shortens each run of it to one.
struct Trim {
  std::string character;
  bool left, right;
  std::optional<Rules> runs;  // match where it occurs twice, which needs it to be one byte; or leave runs be
};

struct Translation;
using Rewrite = std::variant<CharMap, Charsmap, Prepend, Replace, Strip, Trim, Translation>;

// Replaces or removes each character by itself. One such pass does all four steps of BERT's normalizer.
struct Translation {
  struct Entry {
    uint32_t replaced : 1;   // by `size` bytes of `spellings`
    uint32_t padded : 1;     // with a space on each side
    uint32_t reordered : 1;  // what it becomes may have to change places with its neighbours
    uint32_t size : 5;
    uint32_t offset : 24;
  };

  CodeTable<Entry> entries;
  std::string spellings;
  std::vector<Rewrite> step_by_step;  // the same in several passes, for a text with a `reordered` character
};

// The result is part of `text`, or lies in `draft`.
Text apply(const Rewrite& rewrite, const Text& text, const Traits& traits, Draft& draft);

}  // namespace bytemill
