#define BYTEMILL_TARGET \
  [[gnu::target("aes,avx512f,avx512bw,avx512dq,avx512vl,avx512vbmi,avx512vbmi2,bmi,bmi2,lzcnt,popcnt")]]
#include "simd/x86.hpp"

namespace bytemill {
namespace {

template <class Lane>
constexpr auto kCounting = [] {
  std::array<Lane, 64> lanes{};
  for (int i = 0; i < 64; ++i) lanes[i] = i;
  return lanes;
}();

struct Avx512 : X86 {
  BYTEMILL_TARGET static __m512i load64(const void* p) { return _mm512_loadu_si512(p); }

  BYTEMILL_TARGET static __m512i look_up(const uint8_t* table, const uint8_t* p) {
    const __m512i bytes = load64(p);
    const __m512i low = _mm512_permutex2var_epi8(load64(table), bytes, load64(table + 64));
    const __m512i high = _mm512_permutex2var_epi8(load64(table + 128), bytes, load64(table + 192));
    return _mm512_mask_blend_epi8(_mm512_movepi8_mask(bytes), low, high);
  }

  BYTEMILL_TARGET static __m512i hits(const Rules& rules, const uint8_t* p) {
    return look_up(rules.tables[0], p) & look_up(rules.tables[1], p + 1) & look_up(rules.tables[2], p + 2);
  }

  BYTEMILL_TARGET static uint64_t any_of(__m512i hits, uint8_t bits) {
    return _mm512_test_epi8_mask(hits, _mm512_set1_epi8(bits));
  }

  template <size_t kBits>
  BYTEMILL_TARGET static void positions(uint64_t mask, uint16_t base, uint16_t* out) {
    const __m512i places = _mm512_maskz_compress_epi8(mask, load64(&kCounting<uint8_t>));
    const __m512i bases = _mm512_set1_epi16(base);
    _mm512_storeu_si512(out, _mm512_add_epi16(bases, _mm512_cvtepu8_epi16(_mm512_castsi512_si256(places))));
    if (kBits <= 32 || std::popcount(mask) <= 32) return;
    const __m256i rest = _mm512_extracti64x4_epi64(places, 1);
    _mm512_storeu_si512(out + 32, _mm512_add_epi16(bases, _mm512_cvtepu8_epi16(rest)));
  }

  template <size_t kLanes>
  BYTEMILL_TARGET static uint32_t lowest(const uint32_t* ranks, uint32_t count) {
    const uint64_t inside = _bzhi_u64(~uint64_t{0}, count);
    __m512i best = _mm512_set1_epi32(-1);
    for (size_t i = 0; i < kLanes; i += 16) {
      const __m512i keys = _mm512_slli_epi32(load64(ranks + i), 6) | load64(&kCounting<uint32_t>[i]);
      best = _mm512_mask_min_epu32(best, inside >> i, best, keys);
    }
    return least(_mm256_min_epu32(_mm512_castsi512_si256(best), _mm512_extracti64x4_epi64(best, 1)));
  }
};

}  // namespace

extern const Loops kAvx512 = Generic<Avx512>::named("avx512");

}  // namespace bytemill
