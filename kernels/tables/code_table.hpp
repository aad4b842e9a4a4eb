// A value for every code point, with equal blocks of 64 stored once.
#pragma once

#include <cstdint>
#include <vector>

namespace bytemill {

template <class Value>
struct CodeTable {
  std::vector<uint16_t> blocks;
  std::vector<Value> values;  // begins with those of the first 256 code points, in order

  Value operator[](uint32_t code) const { return values[blocks[code >> 6] * 64 + (code & 63)]; }
};

// What the pipeline asks about single characters.
enum Trait : uint8_t {
  kSpace = 1,
  kWord = 2,
  kUntouched = 4,  // no rewrite changes it, or its neighbours because of it
};
using Traits = CodeTable<uint8_t>;

}  // namespace bytemill
