// A value for every code point.
#pragma once

#include <cstdint>
#include <vector>

#include "common/characters.hpp"

namespace bytemill {

template <class Value>
using CodeTable = ByCode<std::vector<uint16_t>, std::vector<Value>>;

// What the pipeline asks about single characters.
enum Trait : uint8_t {
  kSpace = 1,
  kWord = 2,
  kUntouched = 4,  // no rewrite changes it, or its neighbours because of it
};
using Traits = CodeTable<uint8_t>;

}  // namespace bytemill
