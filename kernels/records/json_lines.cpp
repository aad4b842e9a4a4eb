#include "records/json_lines.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/json_cursor.hpp"
#include "base/memory.hpp"

namespace bytemill {
namespace {

// The text is never longer than its spelling, so no more is written than has been read.
class Line : public JsonCursor<true> {
 public:
  Line(const char* at, const char* end, char* out) : JsonCursor(at, end), out_(out) {}

  // The length of the text. On success, `at()` is the line's newline or the end of the data.
  std::optional<size_t> parse(std::string_view field) {
    const char* text = out_;
    const bool valid = take('{') && object(field, 0) && found_;
    skip_spaces();
    if (!valid || (at_ != end_ && *at_ != '\n')) return std::nullopt;
    return out_ - text;
  }

 private:
  // An object on the way to the text. `path` is what is left of the field's name.
  bool object(std::string_view path, int depth) {
    if (take('}')) return true;
    const size_t dot = path.find('.');
    bool matched = false;
    do {
      if (!take('"')) return false;
      const char* start = at_;
      if (!skip_string()) return false;
      const std::string_view key(start, at_ - 1);
      if (!take(':') || key.find('\\') != key.npos) return false;
      const bool is_text = !path.empty() && key == path && (depth == 0 || dot == path.npos);
      const bool leads_on = dot != path.npos && key == path.substr(0, dot);
      if ((is_text || leads_on) && std::exchange(matched, true)) return false;
      if (is_text) {
        found_ = take('"') && string<true>(out_);
        if (!found_) return false;
      } else if (leads_on) {
        if (depth == kDeepest || !take('{') || !object(path.substr(dot + 1), depth + 1)) return false;
      } else if (!skip_value(depth + 1)) {
        return false;
      }
    } while (take(','));
    return take('}');
  }

  char* out_;
  bool found_ = false;
};

}  // namespace

// A text goes by way of `scratch`, which stays in the cache, so that a doubtful line is left as it was.
Lines extract_field(std::span<char> window, std::string_view field) {
  const std::string_view data(window.data(), window.size());
  Buffer<char> scratch;
  scratch.set_capacity(data.size());
  Lines lines;
  for (size_t start = 0; start < data.size();) {
    Line line(data.data() + start, data.data() + data.size(), scratch.data());
    const std::optional<size_t> length = line.parse(field);
    if (!length) lines.doubtful.push_back(lines.starts.size());
    lines.starts.push_back(start);
    lines.ends.push_back(start + length.value_or(0));
    const size_t next = std::min(data.find('\n', line.at() - data.data()), data.size() - 1) + 1;
    std::memcpy(&window[start], scratch.data(), length.value_or(0));
    start = next;
  }
  return lines;
}

}  // namespace bytemill
