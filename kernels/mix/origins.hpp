// The blocks of an .origins file, whose layout is in shards/origins.py.
#pragma once

#include <cstdint>
#include <span>

#include "base/memory.hpp"

namespace bytemill {

constexpr size_t kOriginsInBlock = 4096;

// Appends the blocks of these numbers to `data`, and their entries to `table`. Only the last may be short.
void pack_origins(std::span<const int64_t> numbers, Buffer<uint8_t>& data, Buffer<uint8_t>& table);
// Fills `numbers` from the blocks that have these entries, and adds `base` to each.
void unpack_origins(std::span<const uint8_t> data, std::span<const uint8_t> table, int64_t base,
                    std::span<int64_t> numbers);

}  // namespace bytemill
