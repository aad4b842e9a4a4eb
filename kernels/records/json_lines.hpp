// One string field out of each line of JSON Lines. The loop vouches only for lines that are plainly valid,
// and leaves every other to Python's parser, which also finds the words for what is wrong.
#pragma once

#include "records/reading.hpp"

namespace bytemill {

// Each line starts where its text does.
struct Lines : Stretches {
  std::vector<int64_t> doubtful;  // the lines that are left to Python
};

// Writes each line's `field`, unescaped, over the start of the line. A doubtful line is not touched. In
// `field`, a dot is a step into an object or a part of a name. The text's UTF-8 is not checked.
Lines extract_field(std::span<char> window, std::string_view field);

}  // namespace bytemill
