// A vocabulary and its merges as flat arrays, laid out as in bytemill.spec.Bpe.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace bytemill::vocabulary {

constexpr uint32_t kIdLimit = 1 << 24;
constexpr uint32_t kNone = UINT32_MAX;

// Token i is data[bounds[i], bounds[i + 1]). An empty one is a gap in the ids.
struct Tokens {
  std::string_view data;
  std::span<const uint32_t> bounds;

  uint32_t size() const { return static_cast<uint32_t>(bounds.size() - 1); }
  uint32_t length(uint32_t id) const { return bounds[id + 1] - bounds[id]; }
  std::string_view operator[](uint32_t id) const { return {data.data() + bounds[id], length(id)}; }
  // Of a token that is not empty.
  uint8_t first_byte(uint32_t id) const { return data[bounds[id]]; }
  uint8_t last_byte(uint32_t id) const { return data[bounds[id + 1] - 1]; }
};

struct Merge {
  uint32_t left, right, result, rank;
};

}  // namespace bytemill::vocabulary
