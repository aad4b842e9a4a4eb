// A seeded shuffle that needs no table. Stored orders depend on it, so it may never change.
#pragma once

#include <cstdint>
#include <span>

namespace bytemill {

// Replaces each value, which is below `count`, by its place in a permutation of all such values.
//
// A Feistel network, with a round for each key, permutes the next power of four. It is applied again to
// whatever lands at `count` or beyond.
void permute(std::span<uint64_t> values, uint64_t count, std::span<const uint64_t> keys);

}  // namespace bytemill
