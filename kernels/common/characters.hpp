// Characters of valid UTF-8, and looking them up.
//
// The GPU's compiler reads this folder too. It has no standard library, so only <cstdint> may be included.
#pragma once

#include <cstdint>

namespace bytemill {

struct Char {
  uint32_t code;
  uint32_t size;  // 0 where the bytes are not a character
};

// The character at `p`, in text that is known to be valid.
[[gnu::always_inline]] inline Char read_char(const uint8_t* p) {
  const uint32_t lead = p[0];
  if (lead < 0x80) return {lead, 1};
  const uint32_t two = lead << 6 | (p[1] & 0x3F);
  if (lead < 0xE0) return {two & 0x7FF, 2};
  const uint32_t three = two << 6 | (p[2] & 0x3F);
  if (lead < 0xF0) return {three & 0xFFFF, 3};
  return {(three << 6 | (p[3] & 0x3F)) & 0x1FFFFF, 4};
}

// A value for every code point, with equal blocks of 64 stored once. The arrays are vectors or pointers.
template <class Blocks, class Values>
struct ByCode {
  Blocks blocks;
  Values values;  // begins with those of the first 256 code points, in order

  auto operator[](uint32_t code) const { return values[blocks[code >> 6] * 64 + (code & 63)]; }
};

}  // namespace bytemill
