// What passes between the processor and the GPU in one round. Both compile this file.
//
// The text is normalized passages, each followed by kSeparator. The results are `Totals`, the stops, and the
// ids. Take the passages "Hello world" and "-" * 600, whose one segment is too long for the GPU:
//
//     text    H e l l o _ w o r l d FF - - - ... - FF
//     ids     15496 995
//     stops   {11, 1, 2} {12, 600, 2} {612, 1, 2}
#pragma once

#include <cstdint>

namespace bytemill::gpu {

constexpr uint8_t kSeparator = 0xFF;  // The rules for cuts take it for the end of a text.

struct Totals {
  uint32_t ids, stops;
};

// A place at which the processor has ids to put in: a separator, or a segment that was left to it.
struct Stop {
  uint32_t start, size;  // in the text
  uint32_t ids_before;
};

}  // namespace bytemill::gpu
