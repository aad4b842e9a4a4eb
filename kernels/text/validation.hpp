// Checking that a text is UTF-8.
#pragma once

#include "base/utf8.hpp"

namespace bytemill {

// The offset of the first byte that is no part of a character, or the size.
size_t valid_prefix(std::string_view text);

inline void validate(std::string_view text) {
  if (valid_prefix(text) < text.size()) throw InvalidText{};
}

}  // namespace bytemill
