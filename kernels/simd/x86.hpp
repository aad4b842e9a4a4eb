// What AVX2 and AVX-512 share.
#pragma once

#include <immintrin.h>

#include "simd/generic.hpp"

namespace bytemill {
namespace {

struct X86 : Plain {
  BYTEMILL_TARGET static __m256i load32(const void* p) {
    return _mm256_loadu_si256(static_cast<const __m256i*>(p));
  }

  BYTEMILL_TARGET static __m256i load16_twice(const void* p) {
    return _mm256_broadcastsi128_si256(_mm_loadu_si128(static_cast<const __m128i*>(p)));
  }

  BYTEMILL_TARGET static bool any_between(const uint8_t* p, uint8_t low, uint8_t high) {
    const __m256i lows = _mm256_set1_epi8(low);
    const __m256i least =
        _mm256_min_epu8(_mm256_sub_epi8(load32(p), lows), _mm256_sub_epi8(load32(p + 32), lows));
    const __m256i excess = _mm256_subs_epu8(least, _mm256_set1_epi8(high - low));
    return _mm256_movemask_epi8(_mm256_cmpeq_epi8(excess, _mm256_setzero_si256()));
  }

  // After two rounds of AES, every bit depends on all 16 bytes.
  BYTEMILL_TARGET static uint32_t hash(Bytes16 key) {
    const __m128i zero = _mm_setzero_si128();
    return _mm_cvtsi128_si32(_mm_aesenc_si128(_mm_aesenc_si128(__m128i(key), zero), zero));
  }

  BYTEMILL_TARGET static uint16_t matching(Bytes16 a, Bytes16 b) {
    return _mm_movemask_epi8(__m128i(a == b));
  }

  BYTEMILL_TARGET static uint32_t unmatched(const uint16_t* matches) {
    const __m256i all = _mm256_set1_epi16(-1);
    const __m256i bytes = _mm256_packs_epi16(_mm256_cmpeq_epi16(load32(matches), all),
                                             _mm256_cmpeq_epi16(load32(matches + 16), all));
    // Packing interleaves the halves of its two vectors.
    return ~_mm256_movemask_epi8(_mm256_permute4x64_epi64(bytes, 0b11'01'10'00));
  }

  BYTEMILL_TARGET static void unpack(const Payload& payload, const Packing& packing, uint32_t* out) {
    const __m256i ids = _mm256_shuffle_epi8(load16_twice(payload.bytes), load32(packing.shuffle));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(out), ids);
  }

  BYTEMILL_TARGET static uint32_t least(__m256i lanes) {
    __m128i half = _mm_min_epu32(_mm256_castsi256_si128(lanes), _mm256_extracti128_si256(lanes, 1));
    half = _mm_min_epu32(half, _mm_shuffle_epi32(half, 0b01'00'11'10));
    return _mm_cvtsi128_si32(_mm_min_epu32(half, _mm_shuffle_epi32(half, 0b10'11'00'01)));
  }
};

}  // namespace
}  // namespace bytemill
