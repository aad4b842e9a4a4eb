// Reading a file, and finding the separators in it, on several threads. One thread does either about as fast
// as a dozen encode.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace bytemill {

// Fills `out` from `offset` on. Returns false if the file ends first, or cannot be read.
bool read_at(int descriptor, size_t offset, std::span<char> out, size_t threads);

// As find_all.
std::vector<int64_t> find_separators(std::string_view text, std::string_view separator, size_t threads);

}  // namespace bytemill
