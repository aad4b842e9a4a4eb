#include "base/random.hpp"

#include <random>

namespace bytemill {

uint64_t random_seed() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>()(device);
}

}  // namespace bytemill
