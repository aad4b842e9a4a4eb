#include "mix/bits.hpp"

#include <algorithm>
#include <cstring>
#include <stdexcept>

namespace bytemill {
namespace {

void check_packed_size(size_t values, unsigned width, size_t bytes) {
  if (width > 63 || bytes != (values * width + 7) / 8) throw std::invalid_argument("the sizes do not agree");
}

}  // namespace

void pack_bits(std::span<const int64_t> values, unsigned width, std::span<uint8_t> bytes) {
  check_packed_size(values.size(), width, bytes.size());
  uint8_t* out = bytes.data();
  uint64_t word = 0;
  unsigned filled = 0;
  for (const uint64_t value : values) {
    word |= value << filled;
    if ((filled += width) < 64) continue;
    out = std::copy_n(reinterpret_cast<const uint8_t*>(&word), 8, out);
    filled -= 64;
    word = value >> (width - filled);
  }
  std::copy_n(reinterpret_cast<const uint8_t*>(&word), (filled + 7) / 8, out);
}

void unpack_bits(std::span<const uint8_t> bytes, unsigned width, std::span<int64_t> values) {
  check_packed_size(values.size(), width, bytes.size());
  uint64_t word = 0;
  unsigned left = 0;  // bits of the word that are not used yet
  for (int64_t& value : values) {
    uint64_t bits = word;
    if (left < width) {
      const size_t size = std::min<size_t>(8, bytes.size());
      uint64_t next = 0;
      size == 8 ? std::memcpy(&next, bytes.data(), 8) : std::memcpy(&next, bytes.data(), size);
      bytes = bytes.subspan(size);
      bits |= next << left;
      word = next >> (width - left);
      left += 64 - width;
    } else {
      word >>= width;
      left -= width;
    }
    value = bits & ((uint64_t{1} << width) - 1);
  }
}

}  // namespace bytemill
