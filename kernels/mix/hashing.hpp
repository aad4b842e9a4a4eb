// A hash of each document's ids.
#pragma once

#include <cstdint>
#include <span>

namespace bytemill {

// Writes the seeded XXH3-64 of each document, whose ids lie end to end and have these lengths.
//
// Python's xxhash gives the same, and the tests hold this to it. But it takes a call, and the GIL, for each
// document.
void hash_documents(std::span<const uint32_t> ids, std::span<const int64_t> lengths, uint64_t seed,
                    uint64_t* hashes);

}  // namespace bytemill
