// Eight rules over windows of three bytes: the one search that runs over all of a text.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <string_view>

namespace bytemill {

// Rule r matches at i if bit r is set in tables[0][p[i]] & tables[1][p[i + 1]] & tables[2][p[i + 2]].
struct Rules {
  static constexpr uint8_t kPastEnd = 0xFF;  // stands for the bytes after a text; UTF-8 never has it

  explicit Rules(std::string_view three_tables);

  alignas(64) uint8_t tables[3][256];

  // For processors that look up 16 values at a time. Bytes that the rules treat alike are of one kind, and
  // ASCII has the lowest. These tables hold each row of 16 XORed with the row before it in its half.
  uint8_t kinds[256];
  alignas(64) uint8_t kind_changes[256], value_changes[3][256];
  int ascii_rows, rows;  // how many of `value_changes` have a kind
};

// The positions in a text at which some rule matches.
class Matches {
 public:
  Matches(const Rules& rules, std::string_view text) : rules_(rules), text_(text) {}

  // The first at or after `from`, or the text's size. `from` must not go backwards.
  size_t next(size_t from) {
    while (from < text_.size()) {
      if (from >= end_) scan(from);
      from = std::max(from, end_ - 64);
      if (const uint64_t ahead = mask_ >> (from + 64 - end_)) {
        return std::min(text_.size(), from + std::countr_zero(ahead));
      }
      from = end_;
    }
    return text_.size();
  }

 private:
  void scan(size_t from);

  const Rules& rules_;
  std::string_view text_;
  size_t end_ = 0;  // of the 64 positions in `mask_`
  uint64_t mask_ = 0;
};

}  // namespace bytemill
