#include "mix/permutation.hpp"

#include <algorithm>
#include <bit>
#include <stdexcept>
#include <vector>

namespace bytemill {
namespace {

// `mix(round, right)` is what a round flips in the left half of a value.
void run_feistel(std::span<uint64_t> values, uint64_t count, int half, auto mix) {
  // The values that land beyond `count` are collected a tile at a time, since a branch on that is a guess.
  constexpr size_t kTile = 256;
  uint64_t* pending[kTile];
  for (size_t first = 0; first < values.size(); first += kTile) {
    size_t size = std::min(kTile, values.size() - first);
    for (size_t i = 0; i < size; ++i) pending[i] = &values[first + i];
    while (size) {
      for (size_t i = 0; i < size; ++i) {
        uint64_t left = *pending[i] >> half, right = *pending[i] & ((uint64_t{1} << half) - 1);
        for (size_t round = 0; round < kFeistelRounds; round += 2) {
          left ^= mix(round, right);
          right ^= mix(round + 1, left);
        }
        *pending[i] = left << half | right;
      }
      size_t beyond = 0;
      for (size_t i = 0; i < size; ++i) {
        pending[beyond] = pending[i];
        beyond += *pending[i] >= count;
      }
      size = beyond;
    }
  }
}

}  // namespace

void permute(std::span<uint64_t> values, uint64_t count, std::span<const uint64_t> keys) {
  if (keys.size() != kFeistelRounds ||
      std::ranges::any_of(values, [&](uint64_t at) { return at >= count; })) {
    throw std::invalid_argument("a position is out of range, or a key is missing");
  }
  const int half = std::max(2, int(std::bit_width(count - 1) + 1) / 2);
  const auto mix = [&](size_t round, uint64_t right) {
    const uint64_t mixed = (right ^ keys[round]) * 0x9E3779B97F4A7C15;
    return (mixed ^ mixed >> 32) * 0xD6E8FEB86659FD93 >> (64 - half);
  };
  if (half > 16 || values.size() >> half < 4) return run_feistel(values, count, half, mix);

  // There are far fewer different halves than values, so every round's results are made in advance.
  std::vector<uint16_t> table(kFeistelRounds << half);
  for (size_t i = 0; i < table.size(); ++i) table[i] = mix(i >> half, i & ((size_t{1} << half) - 1));
  const uint16_t* rounds[kFeistelRounds];
  for (size_t round = 0; round < kFeistelRounds; ++round) rounds[round] = &table[round << half];
  run_feistel(values, count, half, [&](size_t round, uint64_t right) { return rounds[round][right]; });
}

void take_rows(std::span<const int64_t> rows, size_t columns, std::span<const int64_t> order, int64_t* out,
               size_t out_columns) {
  const size_t count = rows.size() / columns;
  if (std::ranges::any_of(order, [&](size_t row) { return row >= count; })) {
    throw std::invalid_argument("a row is out of range");
  }
  for (size_t i = 0; i < order.size(); ++i, out += out_columns) {
    const int64_t* later = &rows[order[std::min(i + 24, order.size() - 1)] * columns];
    __builtin_prefetch(later), __builtin_prefetch(later + 2);
    const int64_t* row = &rows[order[i] * columns];
    out[0] = row[0], out[1] = row[1], out[2] = row[2];
  }
}

}  // namespace bytemill
