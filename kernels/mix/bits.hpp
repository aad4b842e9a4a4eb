// Numbers of any width up to 63 bits, end to end and lowest bit first.
#pragma once

#include <cstdint>
#include <span>

namespace bytemill {

// Each value is below 2^width, and `bytes` has just the size that they take.
void pack_bits(std::span<const int64_t> values, unsigned width, std::span<uint8_t> bytes);
void unpack_bits(std::span<const uint8_t> bytes, unsigned width, std::span<int64_t> values);

}  // namespace bytemill
