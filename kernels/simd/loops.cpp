#include "simd/loops.hpp"

#include <cstdlib>
#include <string>
#include <vector>

#include "base/utf8.hpp"

namespace bytemill {

extern const Loops kAvx512, kAvx2, kNeon, kPortable;

namespace {

std::vector<const Loops*> available() {
  std::vector<const Loops*> sets;
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("aes")) {
    if (__builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("avx512vbmi2"))
      sets.push_back(&kAvx512);
    sets.push_back(&kAvx2);
  }
#elif defined(__aarch64__)
  sets.push_back(&kNeon);
#endif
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
