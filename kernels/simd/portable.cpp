#define BYTEMILL_TARGET
#include "simd/generic.hpp"

namespace bytemill {
namespace {

struct Portable : Plain {
  using Hits = std::array<uint8_t, 64>;

  static Hits hits(const Rules& rules, const uint8_t* p) {
    Hits found;
    for (int i = 0; i < 64; ++i)
      found[i] = rules.tables[0][p[i]] & rules.tables[1][p[i + 1]] & rules.tables[2][p[i + 2]];
    return found;
  }

  static uint64_t any_of(const Hits& hits, uint8_t bits) {
    uint64_t mask = 0;
    for (int i = 0; i < 64; ++i) mask |= uint64_t{(hits[i] & bits) != 0} << i;
    return mask;
  }

  static void unpack(const Payload& payload, const Packing& packing, uint32_t* out) {
    const uint32_t mask = (uint64_t{1} << 8 * packing.width) - 1;
    for (size_t i = 0; i < payload.count(); ++i)
      out[i] = load<uint32_t>(payload.bytes + i * packing.width) & mask;
  }
};

}  // namespace

extern const Loops kPortable = Generic<Portable>::named("portable");

}  // namespace bytemill
