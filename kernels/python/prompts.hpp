// One text at a time, with as little around the encoding as can be.
#pragma once

#include "encode/encoder.hpp"
#include "python/glue.hpp"

namespace bytemill {

// Giving up the GIL and getting it back may take milliseconds, which a short text does not repay.
constexpr size_t kLongestWithGil = 4 << 10;

// One text as a list or an array, or None if it is very long or not valid. Finding out how many threads
// there may be takes longer than a short text does, so a first call gives 0, and gets None if it matters.
nb::object encode_prompt(Encoder& encoder, nb::handle source, const Options& options, bool as_list,
                         size_t threads);

void bind_prompts(nb::module_& module);

}  // namespace bytemill
