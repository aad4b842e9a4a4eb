// Texts with one unit for each character, as Python holds them, to UTF-8.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "base/memory.hpp"

namespace bytemill {

struct WideText {
  const void* units;
  size_t length;
  size_t unit_size;  // 1, 2 or 4 bytes
};

// The UTF-8 of each text, which lies in `storage`. A surrogate becomes three bytes that are not valid.
std::vector<std::string_view> to_utf8(std::span<const WideText> texts, size_t threads, Buffer<char>& storage);
// The same for one text on this thread, in one pass. It takes room for the most that the text could need.
std::string_view to_utf8(const WideText& text, Buffer<char>& storage);

}  // namespace bytemill
