// Segments as keys of hash tables.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <string_view>

#include "base/random.hpp"
#include "base/utf8.hpp"
#include "tables/tile.hpp"

namespace bytemill {

static_assert(std::endian::native == std::endian::little);

// A short segment's key is its bytes, padded to 16 with 0xFF, which valid text never has. So its last byte
// is 0xFF, and any other last byte marks the key of a long segment.
struct Key {
  static constexpr size_t kShort = 15;
  uint64_t low, high;

  bool operator==(const Key& other) const { return ((low ^ other.low) | (high ^ other.high)) == 0; }
  bool is_short() const { return high >> 56 == 0xFF; }
  size_t short_size() const { return 16 - (~high ? std::countl_one(high) : 64 + std::countl_one(low)) / 8; }
};

// Mixes keys with numbers drawn once per process, so that no text can be made to collide.
struct Hasher {
  uint64_t low_seed, high_seed;

  static const Hasher& shared() {
    static const Hasher hasher{random_seed(), random_seed()};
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
    return {digest, segment.size()};
  }
};

// Zeros and then sixteen times 0xFF. The 16 bytes that start `size` before the first 0xFF pad a segment of
// that size. One that is too long gets no padding, and so a key that no short segment has.
alignas(64) inline constexpr auto kPadding = [] {
  std::array<uint8_t, Tile::kSize + 64> bytes{};
  std::fill(bytes.end() - 16, bytes.end(), 0xFF);
  return bytes;
}();

// Reads 16 bytes at `p`. The size is at most a tile's.
inline Bytes16 padded(const uint8_t* p, size_t size) {
  return load<Bytes16>(p) | load<Bytes16>(kPadding.data() + kPadding.size() - 16 - size);
}

inline Key short_key(const uint8_t* p, size_t size) { return std::bit_cast<Key>(padded(p, size)); }

}  // namespace bytemill
