// Segments, gathered a few kilobytes at a time, so that each pass over them is one tight loop.
#pragma once

#include <cstdint>
#include <string_view>

namespace bytemill {

// The text is a copy with room after it, so that loops may read whole vectors.
struct Tile {
  static constexpr size_t kSize = 16 << 10;
  static constexpr size_t kRun = 32;  // loops read this many segments at once, so empty ones follow the last

  alignas(64) uint8_t bytes[kSize + 128] = {};
  uint16_t bounds[kSize + 72] = {};
  size_t count = 0;

  size_t size() const { return bounds[count]; }
  std::string_view operator[](size_t segment) const {
    return {reinterpret_cast<const char*>(bytes) + bounds[segment],
            size_t(bounds[segment + 1] - bounds[segment])};
  }
};

}  // namespace bytemill
