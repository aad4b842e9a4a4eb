#include "mix/origins.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <stdexcept>

namespace bytemill {

void pack_origins(std::span<const int64_t> numbers, Buffer<uint8_t>& data, Buffer<uint8_t>& table) {
  for (size_t first = 0; first < numbers.size(); first += kOriginsInBlock) {
    const auto block = numbers.subspan(first, std::min(numbers.size() - first, kOriginsInBlock));
    int64_t least = INT64_MAX, most = INT64_MIN;
    for (int64_t i = 0; i < std::ssize(block); ++i) {
      least = std::min(least, block[i] - i), most = std::max(most, block[i] - i);
    }
    const unsigned width = std::bit_width(uint64_t(most) - uint64_t(least));
    if (width > 63) throw std::invalid_argument("the origins are too far apart");
    table.append(reinterpret_cast<const uint8_t*>(&least), 8);
    table.push(width);

    uint8_t* out = data.room(8 * block.size() + 8);
    uint64_t word = 0;
    unsigned filled = 0;
    for (size_t i = 0; width && i < block.size(); ++i) {
      const uint64_t rest = block[i] - i - least;
      word |= rest << filled;
      if ((filled += width) < 64) continue;
      std::memcpy(out, &word, 8);
      out += 8, filled -= 64;
      word = rest >> (width - filled);
    }
    std::memcpy(out, &word, 8);
    data.set_end(out + (filled + 7) / 8);
  }
}

void unpack_origins(std::span<const uint8_t> data, std::span<const uint8_t> table, int64_t base,
                    std::span<int64_t> numbers) {
  for (size_t first = 0; first < numbers.size(); first += kOriginsInBlock, table = table.subspan(9)) {
    const auto block = numbers.subspan(first, std::min(numbers.size() - first, kOriginsInBlock));
    if (table.size() < 9 || table[8] > 63 || data.size() < (block.size() * table[8] + 7) / 8) {
      throw std::invalid_argument("the sizes do not agree");
    }
    const unsigned width = table[8];
    uint64_t step = load<uint64_t>(table.data()) + base, word = 0;
    auto bytes = data.first((block.size() * width + 7) / 8);
    data = data.subspan(bytes.size());
    unsigned left = 0;  // bits of the word that are not used yet
    for (int64_t& number : block) {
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
      number = step++ + (bits & ((uint64_t{1} << width) - 1));
    }
  }
}

}  // namespace bytemill
