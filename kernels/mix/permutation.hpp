// A seeded shuffle that needs no table. Stored orders depend on it, so it may never change.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace bytemill {

constexpr size_t kFeistelRounds = 8;

// Replaces each value, which is below `count`, by its place in a permutation of all such values.
//
// A Feistel network, with a round for each key, permutes the next power of four. It is applied again to
// whatever lands at `count` or beyond.
void permute(std::span<uint64_t> values, uint64_t count, std::span<const uint64_t> keys);

// Copies the first three numbers of row `order[i]` to the start of row `i` of `out`. NumPy's `take` waits for
// memory at each row, and takes four times as long.
void take_rows(std::span<const int64_t> rows, size_t columns, std::span<const int64_t> order, int64_t* out,
               size_t out_columns);

}  // namespace bytemill
