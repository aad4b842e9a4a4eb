// The places in a text where a set of rules matches, found 64 at a time.
#pragma once

#include <algorithm>
#include <bit>

#include "tables/rules.hpp"

namespace bytemill {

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
