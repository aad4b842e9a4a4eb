// One string field out of each line of JSON Lines. The loop vouches only for lines that are plainly valid,
// and leaves every other to Python's parser, which also finds the words for what is wrong.
#pragma once

#include "records/reading.hpp"

namespace bytemill {

// Each line starts where its text does.
struct Lines : Stretches {
  std::vector<int64_t> doubtful;  // the lines that are left to Python
};

// Writes each line's `field`, unescaped, to `out` at the offset where the line starts in `data`. `out` is
// as long as `data`. In `field`, a dot is a step into an object or a part of a name. The text's UTF-8 is not
// checked.
Lines extract_field(std::string_view data, std::string_view field, char* out);

}  // namespace bytemill
