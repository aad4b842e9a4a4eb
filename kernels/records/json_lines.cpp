#include "records/json_lines.hpp"

#include <algorithm>
#include <utility>

#include "base/json_cursor.hpp"
#include "base/parallel.hpp"

namespace bytemill {
namespace {

// The text is never longer than its spelling, so what is written stays behind the byte being read.
class Line : public JsonCursor<true> {
 public:
  Line(const char* at, const char* end, char* out) : JsonCursor(at, end), out_(out) {}

  // The length of the text. On success, `at()` is the line's newline or the end of the data.
  int64_t parse(std::string_view field) {
    const char* text = out_;
    const bool valid = take('{') && object(field, 0) && found_;
    skip_spaces();
    return valid && (at_ == end_ || *at_ == '\n') ? out_ - text : Lines::kDoubtful;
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

// The lines from `start` to the end of `data`. Their bounds leave out the first, which is `start`.
Lines extract_from(std::string_view data, size_t start, std::string_view field, char* out) {
  Lines lines{{}, {}};
  for (; start < data.size(); lines.bounds.push_back(start)) {
    Line line(data.data() + start, data.data() + data.size(), out + start);
    lines.lengths.push_back(line.parse(field));
    start = std::min(data.find('\n', line.at() - data.data()), data.size() - 1) + 1;
  }
  return lines;
}

}  // namespace

Lines extract_field(std::string_view data, std::string_view field, bool last, char* out, size_t threads) {
  constexpr size_t kTask = 256 << 10;
  if (!last) data = data.substr(0, data.rfind('\n') + 1);
  std::vector<size_t> starts{0};  // of the tasks, which are whole lines
  while (starts.back() < data.size()) {
    starts.push_back(std::min(data.find('\n', starts.back() + kTask), data.size() - 1) + 1);
  }
  std::vector<Lines> parts(starts.size() - 1);
  parallel_for(parts.size(), threads, [&](size_t task, size_t) {
    parts[task] = extract_from(data.substr(0, starts[task + 1]), starts[task], field, out);
  });
  Lines lines;
  for (const Lines& part : parts) {
    lines.bounds.insert(lines.bounds.end(), part.bounds.begin(), part.bounds.end());
    lines.lengths.insert(lines.lengths.end(), part.lengths.begin(), part.lengths.end());
  }
  return lines;
}

}  // namespace bytemill
