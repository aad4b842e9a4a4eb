#ifdef __x86_64__
#define BYTEMILL_TARGET [[gnu::target("avx2,bmi,bmi2,lzcnt,popcnt")]]
#include "simd/x86.hpp"

namespace bytemill {
namespace {

struct Avx2 : X86 {
  // A shuffle looks up the low four bits, and gives 0 for a negative index. Byte 0x25 is 0x25, 0x15, 0x05
  // and then negative as 16 is taken off, so it gathers changes 0 to 2, which XOR to row 2 of the table.
  BYTEMILL_TARGET static __m256i look_up_half(const uint8_t* changes, __m256i bytes) {
    __m256i values = _mm256_setzero_si256();
    for (int row = 0; row < 8; ++row) {
      values ^= _mm256_shuffle_epi8(load16_twice(changes + 16 * row), bytes);
      bytes = _mm256_subs_epi8(bytes, _mm256_set1_epi8(16));
    }
    return values;
  }

  BYTEMILL_TARGET static uint32_t match32(const Rules& rules, const uint8_t* p) {
    const bool ascii = _mm256_movemask_epi8(load32(p) | load32(p + 2)) == 0;
    __m256i hits = _mm256_set1_epi8(-1);
    for (int place = 0; place < 3; ++place) {
      const __m256i bytes = load32(p + place);
      __m256i values = look_up_half(rules.changes[place], bytes);
      if (!ascii) values |= look_up_half(rules.changes[place] + 128, bytes ^ _mm256_set1_epi8(-128));
      hits &= values;
    }
    return ~_mm256_movemask_epi8(_mm256_cmpeq_epi8(hits, _mm256_setzero_si256()));
  }

  BYTEMILL_TARGET static uint64_t match(const Rules& rules, const uint8_t* p) {
    return match32(rules, p) | uint64_t{match32(rules, p + 32)} << 32;
  }

  template <size_t kLanes>
  BYTEMILL_TARGET static uint32_t lowest(const uint32_t* ranks, uint32_t count) {
    __m256i best = _mm256_set1_epi32(-1);
    for (int i = 0; i < int{kLanes}; i += 8) {
      const __m256i lanes = _mm256_setr_epi32(i, i + 1, i + 2, i + 3, i + 4, i + 5, i + 6, i + 7);
      const __m256i beyond = _mm256_cmpgt_epi32(lanes, _mm256_set1_epi32(count - 1));
      best = _mm256_min_epu32(best, _mm256_slli_epi32(load32(ranks + i), 6) | lanes | beyond);
    }
    return least(best);
  }
};

}  // namespace

extern const Loops kAvx2 = Generic<Avx2>::named("avx2");

}  // namespace bytemill
#endif
