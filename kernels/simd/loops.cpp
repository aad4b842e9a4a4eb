#include "simd/loops.hpp"

#include <cstdlib>
#include <string>
#include <vector>

#include "base/errors.hpp"
#include "base/platform.hpp"

namespace bytemill {

extern const Loops kAvx512, kAvx2, kNeon, kPortable;

namespace {

std::vector<const Loops*> available() {
  std::vector<const Loops*> sets;
  // Only the sets of the processor that the build is for are compiled.
  if constexpr (platform::kProcessor == platform::Processor::kX86) {
    if (platform::has_avx512()) sets.push_back(&kAvx512);
    if (platform::has_avx2()) sets.push_back(&kAvx2);
  }
  if constexpr (platform::kProcessor == platform::Processor::kArm) sets.push_back(&kNeon);
  sets.push_back(&kPortable);
  return sets;
}

const Loops& choose() {
  const char* wanted = std::getenv("BYTEMILL_SIMD");
  std::string names;
  for (const Loops* set : available()) {
    if (!wanted || !*wanted || set->name == wanted) return *set;
    names.append(names.empty() ? "" : ", ").append(set->name);
  }
  throw LimitError("BYTEMILL_SIMD must name an instruction set of this processor: " + names);
}

}  // namespace

const Loops& loops() {
  static const Loops& chosen = choose();
  return chosen;
}

}  // namespace bytemill
