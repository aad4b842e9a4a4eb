// The headings of a Markdown text: lines that start with "# ", and lines that are underlined by "===" or
// "---".
#pragma once

#include <string_view>
#include <vector>

namespace bytemill {

// One heading, or several with nothing but blank lines between them.
struct Heading {
  size_t start;  // of its first character
  size_t body;   // the first character after it that is not blank, or the text's end
};

// In order. A comment in a fenced block of code is no heading.
std::vector<Heading> find_headings(std::string_view text);

}  // namespace bytemill
