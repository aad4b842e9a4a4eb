// The places where a text may be parted, from paragraphs down to graphemes. Nothing here knows of tokens.
#pragma once

#include "base/utf8.hpp"
#include "text/graphemes.hpp"

namespace bytemill {

// runtime/chunks/breaks.py lists these in the same order, each with its characters.
enum Role : uint16_t {
  kWhiteSpace = 1 << 0,
  kWordEnd = 1 << 1,
  kLineEnd = 1 << 2,
  kParagraphEnd = 1 << 3,
  kIndent = 1 << 4,
  kStopBeforeSpace = 1 << 5,
  kFullStop = 1 << 6,
  kCloser = 1 << 7,
  kClauseEnd = 1 << 8,
  kHalfOfFlag = 1 << 9,
};

struct BreakTables {
  CodeTable<uint16_t> roles;
  Graphemes graphemes;
};

// The text is valid, and a position is the number of bytes before a character. A `floor` is one where a
// grapheme starts. A search that is given both its ends takes time in proportion to what lies between them.
class Breaks {
 public:
  static constexpr size_t kNone = SIZE_MAX;

  Breaks(const BreakTables& tables, std::string_view text) : tables_(tables), text_(text) {}

  // Moves by characters, but not before the text's start, and at most one byte past its end.
  size_t after(size_t at, size_t characters = 1) const;
  size_t before(size_t at, size_t characters = 1) const;
  // The start of the character that holds a byte.
  size_t character_start(size_t byte) const;

  // The first or the last character in a range that has any of the roles.
  size_t first(uint16_t roles, size_t start, size_t end) const;
  size_t last(uint16_t roles, size_t start, size_t end) const;
  // The first character from `at` on that has none of them.
  size_t skip(uint16_t roles, size_t at) const;

  // The last end of a paragraph in a range, or else that of a line, a sentence or a word.
  size_t best(size_t start, size_t end) const;

  // The first grapheme from `at` on that is not white space. A space that carries a mark is kept.
  size_t start_after(size_t at) const { return grapheme_start(at, skip(kWhiteSpace, at)); }
  // The end of the last grapheme up to `at` that is not white space.
  size_t end_before(size_t floor, size_t at) const;
  // Where the grapheme starts that has the character at `at`.
  size_t grapheme_start(size_t floor, size_t at) const;
  size_t grapheme_end(size_t start) const;

 private:
  // A byte inside a character has no role.
  bool has(uint16_t roles, size_t at) const {
    const uint8_t* p = bytes_of(text_) + at;
    if (*p < 0x80) return tables_.roles.values[*p] & roles;
    return !is_continuation(*p) && tables_.roles[read_char(p).code] & roles;
  }
  bool parts_graphemes(size_t floor, size_t at) const;
  size_t last_paragraph_or_line(size_t start, size_t end) const;
  size_t last_sentence(size_t start, size_t end) const;

  const BreakTables& tables_;
  const std::string_view text_;
};

}  // namespace bytemill
