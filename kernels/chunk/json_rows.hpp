// Chunks as JSON Lines.
#pragma once

#include <span>

#include "base/memory.hpp"
#include "text/documents.hpp"

namespace bytemill {

// Returns a line for each chunk, given its source, record, start and end, and text.
Buffer<char> json_rows(const Documents& sources, const int64_t* records, const int64_t* spans,
                       const Documents& texts);

}  // namespace bytemill
