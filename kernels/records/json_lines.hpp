// The text and other fields of each line of JSON Lines. The loop vouches only for lines that are plainly
// valid, and leaves every other to Python's parser, which also finds the words for what is wrong.
#pragma once

#include <string>

#include "base/memory.hpp"
#include "records/reading.hpp"

namespace bytemill {

// One field of every line, as it is spelled. A comma follows each value that is not missing.
struct KeptValues : Spans {
  Buffer<char> data;
};

// Each line starts where its text does.
struct Lines : Spans {
  std::vector<int64_t> doubtful;  // the lines that are left to Python
  std::vector<int64_t> unkept;    // those of them whose kept fields are left to it too
  std::vector<KeptValues> kept;
};

// Writes each line's text, unescaped, over the start of the line. That is the first of `fields` which is not
// null, or without any the line itself. A doubtful line is not touched, and no UTF-8 is checked.
Lines read_lines(std::span<char> window, std::span<const std::string> fields,
                 std::span<const std::string> keep);

}  // namespace bytemill
