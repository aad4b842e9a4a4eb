// Segments as keys of hash tables.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <random>
#include <string_view>

#include "text/utf8.hpp"

namespace bytemill {

static_assert(std::endian::native == std::endian::little);

// A short segment's key is its bytes, zeros, and its size in the last of 16 bytes. So "ab" differs from
// "ab\0", and a key whose last byte is 0 is free to mean something else.
struct Key {
  static constexpr size_t kShort = 15;
  uint64_t low, high;

  bool operator==(const Key&) const = default;
  bool is_short() const { return high >> 56 <= kShort; }
};

// Mixes keys with numbers drawn once per process, so that no text can be made to collide.
struct Hasher {
  uint64_t low_seed, high_seed;

  static const Hasher& shared() {
    static const Hasher hasher = [] {
      std::random_device device;
      std::uniform_int_distribution<uint64_t> any;
      return Hasher{any(device), any(device)};
    }();
    return hasher;
  }

  uint64_t operator()(Key key) const {
    const auto product = static_cast<unsigned __int128>(key.low ^ low_seed) * (key.high ^ high_seed);
    return uint64_t(product >> 64) ^ uint64_t(product);
  }

  // A longer segment's key holds a digest and the size. Equal keys do not prove equal bytes.
  Key long_key(std::string_view segment) const {
    uint64_t digest = segment.size();
    const auto absorb = [&](const char* p) {
      digest = (*this)({load<uint64_t>(p), load<uint64_t>(p + 8) ^ digest});
    };
    for (size_t at = 0; at + 16 < segment.size(); at += 16) absorb(&segment[at]);
    absorb(&segment[segment.size() - 16]);
    return {digest, uint64_t{Key::kShort + 2} << 56 | segment.size()};
  }
};

struct KeyShape {
  Key mask, size;
};

inline constexpr auto kKeyShapes = [] {
  std::array<KeyShape, Key::kShort + 2> shapes{};
  for (uint64_t size = 0; size < shapes.size(); ++size) {
    for (size_t i = 0; i < size && size <= Key::kShort; ++i) {
      (i < 8 ? shapes[size].mask.low : shapes[size].mask.high) |= uint64_t{0xFF} << (i % 8 * 8);
    }
    shapes[size].size.high = size << 56;
  }
  return shapes;
}();

// Reads 16 bytes at `p`. All segments that are not short get one key, which no table holds.
inline Key short_key(const uint8_t* p, size_t size) {
  const KeyShape& shape = kKeyShapes[std::min(size, Key::kShort + 1)];
  return {load<uint64_t>(p) & shape.mask.low, (load<uint64_t>(p + 8) & shape.mask.high) | shape.size.high};
}

}  // namespace bytemill
