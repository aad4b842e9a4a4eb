#include "chunk/headings.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "base/utf8.hpp"

namespace bytemill {
namespace {

// Looking at each line would cost a twentieth of chunking. But a heading or a fence has a sign: "# ", or
// three of "=", "-", "`" or "~". This returns a place from `from` on, before which no sign starts.
size_t before_next_sign(std::string_view text, size_t from) {
  static_assert(('-' | 0x10) == '=');
  for (; from + 18 <= text.size(); from += 16) {
    const auto at = [&](size_t step) { return load<Bytes16>(&text[from + step]); };
    const auto hash = (at(0) == '#') & (at(1) <= ' ');
    const auto mark = ((at(0) | 0x10) == '=') | (at(0) == '`') | (at(0) == '~');
    const auto run = mark & (at(0) == at(1)) & (at(0) == at(2));
    const auto [low, high] = std::bit_cast<std::array<uint64_t, 2>>(hash | run);
    if (low || high) break;
  }
  return from;
}

// The start of the second line before the one at `at`, or else `floor`. No earlier line bears on that one.
size_t two_lines_up(std::string_view text, size_t floor, size_t at) {
  for (int newlines = 0; at > floor; --at) {
    if (text[at - 1] == '\n' && ++newlines == 3) break;
  }
  return at;
}

}  // namespace

std::vector<Heading> find_headings(std::string_view text) {
  constexpr size_t kNone = std::string_view::npos, kMostIndent = 3;
  std::vector<Heading> headings;
  std::string_view fence;  // that of the block of code that is open
  size_t title = kNone;    // the start of the line before, if that began a paragraph
  bool in_paragraph = false;
  for (size_t next = 0, sign = 0; next < text.size();) {
    if (next >= sign) next = two_lines_up(text, next, sign = before_next_sign(text, next));
    const size_t begin = next, end = std::min(text.find('\n', begin), text.size());
    next = end + 1;
    size_t start = begin;
    while (start < end && text[start] == ' ') ++start;
    const char mark = start < end ? text[start] : '\r';
    const size_t underlined = std::exchange(title, kNone);
    if (mark != '#' && mark != '=' && mark != '-' && mark != '`' && mark != '~') {
      if (mark != '\r' && !in_paragraph && start - begin <= kMostIndent) title = start;
      in_paragraph = mark != '\r';
      continue;
    }

    const std::string_view line = text.substr(start, end - start);
    const size_t marks = std::min(line.find_first_not_of(mark), line.size());
    const bool is_bare = line.find_first_not_of(" \t\r", marks) == kNone;
    size_t heading = kNone;
    in_paragraph = false;
    if (!fence.empty()) {
      if (is_bare && line.starts_with(fence)) fence = {};
    } else if (marks >= 3 && (mark == '~' || (mark == '`' && line.find('`', marks) == kNone))) {
      fence = line.substr(0, marks);
    } else if (mark == '#' && marks <= 6 && !is_bare && (line[marks] == ' ' || line[marks] == '\t') &&
               start - begin <= kMostIndent) {
      heading = start;
    } else if ((mark == '=' || mark == '-') && marks >= 3 && is_bare) {
      heading = underlined;
    } else {
      in_paragraph = true;
    }
    if (heading == kNone) continue;
    if (headings.empty() || headings.back().body < heading) headings.push_back({heading, 0});
    headings.back().body = std::min(text.find_first_not_of(" \t\r\n", end), text.size());
  }
  return headings;
}

}  // namespace bytemill
