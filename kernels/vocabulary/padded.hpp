// Short texts, compared in one step. A text is *padded* if kPadding more bytes can be read after it.
#pragma once

#include <algorithm>
#include <array>
#include <bit>

#include "base/utf8.hpp"

namespace bytemill::vocabulary {

constexpr size_t kPadding = 16;

// The first 16 bytes of a padded text, with zeros in place of those past its end.
inline std::array<uint64_t, 2> head_of(std::string_view text) {
  static constexpr uint64_t kOnesThenZeros[] = {~uint64_t{0}, ~uint64_t{0}, 0, 0};
  const char* mask = reinterpret_cast<const char*>(kOnesThenZeros) + 16 - std::min<size_t>(text.size(), 16);
  return std::bit_cast<std::array<uint64_t, 2>>(load<Bytes16>(text.data()) & load<Bytes16>(mask));
}

// Whether two padded texts are equal. Most tokens fit a head, so their lengths decide no branch.
inline bool same_text(std::string_view one, std::string_view other) {
  const auto [a, b] = head_of(one);
  const auto [c, d] = head_of(other);
  if ((a ^ c) | (b ^ d) | (one.size() ^ other.size())) return false;
  return one.size() <= 16 || one == other;
}

}  // namespace bytemill::vocabulary
