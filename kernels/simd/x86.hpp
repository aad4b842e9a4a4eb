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

  BYTEMILL_TARGET static bool differ(Bytes16 a, Bytes16 b) {
    return _mm_movemask_epi8(__m128i(a == b)) != 0xFFFF;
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
