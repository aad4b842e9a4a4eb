#define BYTEMILL_TARGET [[gnu::target("aes,avx2,bmi,bmi2,lzcnt,popcnt")]]
#include "simd/x86.hpp"

namespace bytemill {
namespace {

struct Avx2 : X86 {
  // A shuffle looks up the low four bits, and gives 0 for a negative index. Byte 0x25 is 0x25, 0x15, 0x05
  // and then negative as 16 is taken off, so it gathers changes 0 to 2, which XOR to row 2 of the table.
  template <size_t kCount>
  BYTEMILL_TARGET static void look_up(const uint8_t* changes, int rows, const __m256i (&bytes)[kCount],
                                      __m256i (&values)[kCount]) {
    __m256i left[kCount];
    for (size_t i = 0; i < kCount; ++i)
      values[i] = _mm256_shuffle_epi8(load16_twice(changes), left[i] = bytes[i]);
    for (int row = 1; row < rows; ++row) {
      for (size_t i = 0; i < kCount; ++i) {
        left[i] =
            row == 8 ? bytes[i] ^ _mm256_set1_epi8(-128) : _mm256_subs_epi8(left[i], _mm256_set1_epi8(16));
        values[i] ^= _mm256_shuffle_epi8(load16_twice(changes + 16 * row), left[i]);
      }
    }
  }

  struct Hits {
    __m256i halves[2];
  };

  BYTEMILL_TARGET [[gnu::always_inline]] static Hits hits(const Rules& rules, const uint8_t* p) {
    const __m256i bytes[2] = {load32(p), load32(p + 32)};
    const bool ascii = _mm256_movemask_epi8(bytes[0] | load32(p + 2) | load32(p + 34)) == 0;
    __m256i kinds[2], found[2], values[2];
    ascii ? look_up(rules.kind_changes, 8, bytes, kinds) : look_up(rules.kind_changes, 16, bytes, kinds);
    // The kinds 16 bytes on, of which only two are needed past the 64.
    const __m256i last =
        _mm256_zextsi128_si256(_mm_cvtsi32_si128(rules.kinds[p[64]] | rules.kinds[p[65]] << 8));
    const __m256i later[2] = {_mm256_permute2x128_si256(kinds[0], kinds[1], 0x21),
                              _mm256_permute2x128_si256(kinds[1], last, 0x21)};
    const __m256i seconds[2] = {_mm256_alignr_epi8(later[0], kinds[0], 1),
                                _mm256_alignr_epi8(later[1], kinds[1], 1)};
    const __m256i thirds[2] = {_mm256_alignr_epi8(later[0], kinds[0], 2),
                               _mm256_alignr_epi8(later[1], kinds[1], 2)};
    const int rows = ascii ? rules.ascii_rows : rules.rows;
    look_up(rules.value_changes[0], rows, kinds, found);
    look_up(rules.value_changes[1], rows, seconds, values);
    for (int i = 0; i < 2; ++i) found[i] &= values[i];
    look_up(rules.value_changes[2], rows, thirds, values);
    return {{found[0] & values[0], found[1] & values[1]}};
  }

  BYTEMILL_TARGET [[gnu::always_inline]] static uint64_t any_of(const Hits& hits, uint8_t bits) {
    uint64_t misses = 0;
    for (int i = 0; i < 2; ++i) {
      const __m256i none = _mm256_cmpeq_epi8(hits.halves[i] & _mm256_set1_epi8(bits), _mm256_setzero_si256());
      misses |= uint64_t{uint32_t(_mm256_movemask_epi8(none))} << 32 * i;
    }
    return ~misses;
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
