// Reading files, and finding the lines and documents in them.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace bytemill {

struct Spans {
  std::vector<int64_t> starts, ends;
};

// Fills `out` from `offset` on. Returns false if the file ends first, or cannot be read.
bool read_at(int descriptor, size_t offset, std::span<char> out, size_t threads);

// Reads whole files one after another into `out`, which has room for their `sizes` and a byte more for each.
// A newline follows each file that ends without one. Each of the `paths` ends with a zero. A file that has
// another size, or cannot be read, gets an empty span.
Spans read_files(const char* paths, std::span<const int64_t> sizes, char* out);

// What lies between the separators. Empty spans are left out, but for the one after the last separator.
Spans between(std::string_view text, std::string_view separator);

// For JSON that starts between two elements of an array: the commas between the elements, and last of all the
// place at which the search stopped. That is a bracket which closes no element, a newline in a string, or the
// text's end.
std::vector<int64_t> outer_commas(std::string_view text);

size_t count_newlines(std::string_view text);

// Sets a byte of `marks` to one for each byte of the white space that Python's `str.split` knows, else to
// zero.
void mark_white_space(std::string_view text, uint8_t* marks);

// How many words `str.split` would give.
size_t count_words(std::string_view text);

}  // namespace bytemill
