#include <arm_neon.h>

#define BYTEMILL_TARGET
#include "simd/generic.hpp"

namespace bytemill {
namespace {

struct Neon : Plain {
  // A look-up reaches 64 values, and leaves the lanes alone whose index lies beyond them.
  static uint8x16_t look_up(const uint8_t* table, const uint8_t* p) {
    uint8x16_t bytes = vld1q_u8(p), values = vdupq_n_u8(0);
    for (int start = 0; start < 256; start += 64, bytes = vsubq_u8(bytes, vdupq_n_u8(64))) {
      values = vqtbx4q_u8(values, vld1q_u8_x4(table + start), bytes);
    }
    return values;
  }

  static uint8x16x4_t hits(const Rules& rules, const uint8_t* p) {
    uint8x16x4_t found;
    for (int i = 0; i < 4; ++i, p += 16) {
      const uint8x16_t two = vandq_u8(look_up(rules.tables[0], p), look_up(rules.tables[1], p + 1));
      found.val[i] = vandq_u8(two, look_up(rules.tables[2], p + 2));
    }
    return found;
  }

  static uint64_t any_of(const uint8x16x4_t& hits, uint8_t rules) {
    // Lane i keeps bit i % 8, and three rounds of pairwise sums gather eight lanes into one byte.
    const uint8x16_t weights = vreinterpretq_u8_u64(vdupq_n_u64(0x8040201008040201));
    uint8x16_t bits[4];
    for (int i = 0; i < 4; ++i) bits[i] = vandq_u8(vtstq_u8(hits.val[i], vdupq_n_u8(rules)), weights);
    const uint8x16_t sums = vpaddq_u8(vpaddq_u8(bits[0], bits[1]), vpaddq_u8(bits[2], bits[3]));
    return vgetq_lane_u64(vreinterpretq_u64_u8(vpaddq_u8(sums, sums)), 0);
  }

  static void unpack(const Payload& payload, const Packing& packing, uint32_t* out) {
    for (int half = 0; half < 2; ++half) {
      const uint8x16_t ids = vqtbl1q_u8(vld1q_u8(payload.bytes), vld1q_u8(packing.shuffle + 16 * half));
      vst1q_u32(out + 4 * half, vreinterpretq_u32_u8(ids));
    }
  }
};

}  // namespace

extern const Loops kNeon = Generic<Neon>::named("neon");

}  // namespace bytemill
