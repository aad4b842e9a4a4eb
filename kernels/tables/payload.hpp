// A segment's ids, in the 16 bytes that caches hold and loops move.
//
// GPT-2 has ids of two bytes, and " tokenizers" is 11241 (0x2BE9) and 11341 (0x2C4D):
//
//     byte      0  1  2  3  4 ... 14  15
//     payload  E9 2B 4D 2C  ?      ?  02      the ids, whatever followed them in memory, and their count
//     shuffle  00 01 80 80 02 03 80 80 04 ...  one instruction widens them to four bytes each
//     output   E9 2B 00 00 4D 2C 00 00  ? ...  and the output moves on by two ids, so the rest is written
//     over
//
// Eight ids would not fit, and are spilled: bytes 0 to 7 point to them, 8 to 11 count them, and 15 is 0xFF.
#pragma once

#include <array>
#include <bit>
#include <span>

#include "base/utf8.hpp"

namespace bytemill {

// A few ids and their count in the last byte, or where to find more of them.
struct Payload {
  static constexpr uint8_t kSpilled = 0xFF;
  alignas(16) uint8_t bytes[16];

  size_t count() const { return bytes[15]; }
  std::span<const uint32_t> spilled() const {
    return {load<const uint32_t*>(bytes), load<uint32_t>(bytes + 8)};
  }
  static Payload spill(std::span<const uint32_t> ids) {
    const uint64_t words[2] = {reinterpret_cast<uintptr_t>(ids.data()),
                               uint64_t{kSpilled} << 56 | ids.size()};
    return std::bit_cast<Payload>(words);
  }
};

// A payload holds seven ids of two bytes, five of three, or three of four. The last are located ids, which
// also say where their tokens lie.
struct Packing {
  Packing(size_t id_limit, bool located) : width(located ? 4 : id_limit <= 1 << 16 ? 2 : 3) {
    for (uint32_t i = 0; i < 32; ++i) {
      const uint32_t source = i / 4 * width + i % 4;
      shuffle[i] = i % 4 < width && source < 15 ? source : 0x80;
    }
  }

  bool located() const { return width == 4; }

  // Spills the ids that do not fit. It reads seven whatever their number.
  Payload pack(std::span<const uint32_t> ids) const {
    if (ids.size() * width > 15) return Payload::spill(ids);
    const auto id = [&](size_t index) -> uint64_t { return ids.data()[index]; };
    const uint64_t count = uint64_t{ids.size()} << 56;
    if (located()) return std::bit_cast<Payload>(std::array{id(0) | id(1) << 32, id(2) | count});
    const uint64_t narrow[2] = {id(0) | id(1) << 16 | id(2) << 32 | id(3) << 48,
                                (id(4) | id(5) << 16 | id(6) << 32) << 8 >> 8 | count};
    const uint64_t wide[2] = {id(0) | id(1) << 24 | id(2) << 48,
                              (id(2) >> 16 | id(3) << 8 | id(4) << 32) << 8 >> 8 | count};
    return width == 2 ? std::bit_cast<Payload>(narrow) : std::bit_cast<Payload>(wide);
  }

  alignas(32) uint8_t shuffle[32];  // which byte of a payload goes to each byte of eight ids; 0x80 gives 0
  uint32_t width;
};

}  // namespace bytemill
