// One string field out of each line of JSON Lines. The loop vouches only for lines that are plainly valid,
// and leaves every other to Python's parser, which also finds the words for what is wrong.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace bytemill {

struct Lines {
  static constexpr int64_t kDoubtful = -1;
  std::vector<int64_t> bounds{0};  // line i is from bounds[i] to bounds[i + 1]
  std::vector<int64_t> lengths;    // of its text
};

// Writes each line's `field`, unescaped, to `out` at the offset where the line starts in `data`. `out` is
// as long as `data`. In `field`, a dot is a step into an object or a part of a name. A line that has no
// newline counts only if it is the `last`. The text's UTF-8 is not checked.
Lines extract_field(std::string_view data, std::string_view field, bool last, char* out, size_t threads);

}  // namespace bytemill
