#include "mix/permutation.hpp"

#include <algorithm>
#include <bit>
#include <stdexcept>

namespace bytemill {

void permute(std::span<uint64_t> values, uint64_t count, std::span<const uint64_t> keys) {
  if (std::ranges::any_of(values, [&](uint64_t value) { return value >= count; })) {
    throw std::invalid_argument("a position is out of range");
  }
  const int half = std::max(2, int(std::bit_width(count - 1) + 1) / 2);
  // A value's rounds wait for each other, so a tile of values goes through each round together.
  constexpr size_t kTile = 256;
  uint64_t halves[2][kTile], *pending[kTile];
  for (size_t first = 0; first < values.size(); first += kTile) {
    size_t size = std::min(kTile, values.size() - first);
    for (size_t i = 0; i < size; ++i) pending[i] = &values[first + i];
    while (size) {
      uint64_t *left = halves[0], *right = halves[1];
      for (size_t i = 0; i < size; ++i) {
        left[i] = *pending[i] >> half;
        right[i] = *pending[i] & ((uint64_t{1} << half) - 1);
      }
      for (const uint64_t key : keys) {
        for (size_t i = 0; i < size; ++i) {
          const uint64_t mixed = (right[i] ^ key) * 0x9E3779B97F4A7C15;
          left[i] ^= (mixed ^ mixed >> 32) * 0xD6E8FEB86659FD93 >> (64 - half);
        }
        std::swap(left, right);
      }
      size_t beyond = 0;
      for (size_t i = 0; i < size; ++i) {
        const uint64_t value = *pending[i] = left[i] << half | right[i];
        pending[beyond] = pending[i];
        beyond += value >= count;
      }
      size = beyond;
    }
  }
}

}  // namespace bytemill
