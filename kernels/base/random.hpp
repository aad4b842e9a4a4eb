// Seeds for hash functions, without <random>, which is slow to compile.
#pragma once

#include <cstdint>

namespace bytemill {

// 64 bits that no text can foresee.
uint64_t random_seed();

}  // namespace bytemill
