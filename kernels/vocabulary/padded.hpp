// Short texts, compared in one step. A text is *padded* if kPadding more bytes can be read after it.
#pragma once

#include <algorithm>
#include <array>

#include "base/utf8.hpp"

namespace bytemill::vocabulary {

constexpr size_t kPadding = 16;

// The first 16 bytes of a padded text, with zeros in place of those past its end.
[[gnu::always_inline]] inline std::array<uint64_t, 2> head_of(std::string_view text) {
  static constexpr uint64_t kOnesThenZeros[] = {~uint64_t{0}, ~uint64_t{0}, 0, 0};
  const char* mask = reinterpret_cast<const char*>(kOnesThenZeros) + 16 - std::min<size_t>(text.size(), 16);
  return {load<uint64_t>(text.data()) & load<uint64_t>(mask),
          load<uint64_t>(text.data() + 8) & load<uint64_t>(mask + 8)};
}

// Whether two padded texts are equal. Most tokens fit a head, so their lengths decide no branch.
[[gnu::always_inline]] inline bool same_text(std::string_view one, std::string_view other) {
  const auto [a, b] = head_of(one);
  const auto [c, d] = head_of(other);
  if ((a ^ c) | (b ^ d) | (one.size() ^ other.size())) return false;
  return one.size() <= 16 || one == other;
}

}  // namespace bytemill::vocabulary
