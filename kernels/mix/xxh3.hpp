// XXH3-64, with the constants and the steps of its specification.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

namespace bytemill {

class Xxh3 {
 public:
  explicit Xxh3(uint64_t seed) : seed_(seed) {
    for (size_t i = 0; i < kSecret.size(); ++i) seeded_[i] = i % 2 ? kSecret[i] - seed : kSecret[i] + seed;
  }

  uint64_t operator()(const void* data, size_t size) const {
    if (size == 0) return avalanche_of_xxh64(seed_ ^ kSecret[7] ^ kSecret[8]);
    if (size <= 3) return up_to_3(static_cast<const uint8_t*>(data), size);
    if (size <= 8) return up_to_8(data, size);
    if (size <= 16) return up_to_16(data, size);
    return size <= 240 ? up_to_240(data, size) : in_stripes(data, size);
  }

 private:
  using Secret = std::array<uint64_t, 24>;
  static constexpr Secret kSecret = {
      0xbe4ba423396cfeb8, 0x1cad21f72c81017c, 0xdb979083e96dd4de, 0x1f67b3b7a4a44072, 0x78e5c0cc4ee679cb,
      0x2172ffcc7dd05a82, 0x8e2443f7744608b8, 0x4c263a81e69035e0, 0xcb00c391bb52283c, 0xa32e531b8b65d088,
      0x4ef90da297486471, 0xd8acdea946ef1938, 0x3f349ce33f76faa8, 0x1d4f0bc7c7bbdcf9, 0x3159b4cd4be0518a,
      0x647378d9c97e9fc8, 0xc3ebd33483acc5ea, 0xeb6313faffa081c5, 0x49daf0b751dd0d17, 0x9e68d429265516d3,
      0xfca1477d58be162b, 0xce31d07ad1b8f88f, 0x280416958f3acb45, 0x7e404bbbcafbd7af};
  static constexpr uint64_t kPrimes32[] = {0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D};
  static constexpr uint64_t kPrimes64[] = {0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9,
                                           0x85EBCA77C2B2AE63, 0x27D4EB2F165667C5};

  template <class T = uint64_t>
  static uint64_t at(const void* data, size_t offset) {
    T value;
    std::memcpy(&value, static_cast<const char*>(data) + offset, sizeof value);
    return value;
  }

  static uint64_t folded_product(uint64_t a, uint64_t b) {
    const __uint128_t product = __uint128_t{a} * b;
    return uint64_t(product) ^ uint64_t(product >> 64);
  }

  static uint64_t avalanche(uint64_t hash) {
    hash = (hash ^ hash >> 37) * 0x165667919E3779F9;
    return hash ^ hash >> 32;
  }

  static uint64_t avalanche_of_xxh64(uint64_t hash) {
    hash = (hash ^ hash >> 33) * kPrimes64[1];
    hash = (hash ^ hash >> 29) * kPrimes64[2];
    return hash ^ hash >> 32;
  }

  uint64_t up_to_3(const uint8_t* data, size_t size) const {
    const uint32_t joined = data[size - 1] | size << 8 | data[0] << 16 | uint32_t{data[size / 2]} << 24;
    return avalanche_of_xxh64(joined ^ (uint32_t(kSecret[0] ^ kSecret[0] >> 32) + seed_));
  }

  uint64_t up_to_8(const void* data, size_t size) const {
    const uint64_t seed = seed_ ^ uint64_t{__builtin_bswap32(uint32_t(seed_))} << 32;
    uint64_t hash = at<uint32_t>(data, 0) << 32 | at<uint32_t>(data, size - 4);
    hash ^= (kSecret[1] ^ kSecret[2]) - seed;
    hash = (hash ^ std::rotl(hash, 49) ^ std::rotl(hash, 24)) * 0x9FB21C651E98DF25;
    hash = (hash ^ ((hash >> 35) + size)) * 0x9FB21C651E98DF25;
    return hash ^ hash >> 28;
  }

  uint64_t up_to_16(const void* data, size_t size) const {
    const uint64_t low = at(data, 0) ^ ((kSecret[3] ^ kSecret[4]) + seed_);
    const uint64_t high = at(data, size - 8) ^ ((kSecret[5] ^ kSecret[6]) - seed_);
    return avalanche(size + __builtin_bswap64(low) + high + folded_product(low, high));
  }

  uint64_t up_to_240(const void* data, size_t size) const {
    const auto mix_16 = [&](size_t offset, size_t key) {
      return folded_product(at(data, offset) ^ (at(kSecret.data(), key) + seed_),
                            at(data, offset + 8) ^ (at(kSecret.data(), key + 8) - seed_));
    };
    uint64_t hash = size * kPrimes64[0];
    if (size <= 128) {
      for (size_t i = 0; 2 * i < size; i += 16) hash += mix_16(i, 2 * i) + mix_16(size - 16 - i, 2 * i + 16);
      return avalanche(hash);
    }
    for (size_t i = 0; i < 128; i += 16) hash += mix_16(i, i);
    hash = avalanche(hash);
    for (size_t i = 128; i + 16 <= size; i += 16) hash += mix_16(i, i - 125);
    return avalanche(hash + mix_16(size - 16, 119));
  }

  uint64_t in_stripes(const void* data, size_t size) const {
    uint64_t sums[8] = {kPrimes32[2], kPrimes64[0], kPrimes64[1], kPrimes64[2],
                        kPrimes64[3], kPrimes32[1], kPrimes64[4], kPrimes32[0]};
    const auto add_stripe = [&](size_t offset, size_t key) {
      for (size_t lane = 0; lane < 8; ++lane) {
        const uint64_t keyed = at(data, offset + 8 * lane) ^ at(seeded_.data(), key + 8 * lane);
        sums[lane] += at(data, offset + 8 * (lane ^ 1)) + (keyed & 0xFFFFFFFF) * (keyed >> 32);
      }
    };
    for (size_t stripe = 0; stripe < (size - 1) / 64; ++stripe) {
      add_stripe(64 * stripe, 8 * (stripe % 16));
      if (stripe % 16 < 15) continue;
      for (size_t lane = 0; lane < 8; ++lane) {
        sums[lane] = (sums[lane] ^ sums[lane] >> 47 ^ seeded_[16 + lane]) * kPrimes32[0];
      }
    }
    add_stripe(size - 64, 121);
    uint64_t hash = size * kPrimes64[0];
    for (size_t lane = 0; lane < 8; lane += 2) {
      hash += folded_product(sums[lane] ^ at(seeded_.data(), 11 + 8 * lane),
                             sums[lane + 1] ^ at(seeded_.data(), 19 + 8 * lane));
    }
    return avalanche(hash);
  }

  uint64_t seed_;
  Secret seeded_;
};

}  // namespace bytemill
