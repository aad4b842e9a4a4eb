#include "records/json_lines.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/json_cursor.hpp"
#include "records/values.hpp"

namespace bytemill {
namespace {

// The text is never longer than its spelling, so no more is written than has been read.
class Line : public JsonCursor<true> {
 public:
  Line(std::string_view rest, char* out, Values& kept)
      : JsonCursor(rest.data(), rest.data() + rest.size()), out_(out), kept_(kept) {}

  // The length of the text. On success, `at()` is the line's newline or the end of the data.
  std::optional<size_t> parse(std::string_view field) {
    const char* text = out_;
    kept_.clear();
    const bool valid = take('{') && object(field, 0) && found_;
    skip_spaces();
    if (!valid || (at_ != end_ && *at_ != '\n')) return std::nullopt;
    return out_ - text;
  }

 private:
  // An object on the way to the text. `path` is what is left of the field's name.
  bool object(std::string_view path, int depth) {
    const size_t dot = path.find('.');
    bool matched = false;
    return members([&](std::string_view key) {
      const char* value = at_;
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
      if (depth == 0 && !kept_.found.empty()) kept_.see(key, {value, at_});
      return true;
    });
  }

  char* out_;
  Values& kept_;
  bool found_ = false;
};

// The first line of `text`, with its newline. That does not come before `from`.
std::string_view first_line(std::string_view text, size_t from = 0) {
  return text.substr(0, std::min(text.find('\n', from), text.size() - 1) + 1);
}

// Which of several fields holds a line's text. No line has a field with an empty name.
std::string_view choose(std::span<const std::string> fields, Values& values, std::string_view line) {
  values.find_in(line);
  for (size_t i = 0; i < fields.size() && values.is_plain; ++i) {
    if (!values.found[i].empty() && values.found[i] != "null") return fields[i];
  }
  return {};
}

void add(KeptValues& column, std::string_view value) {
  column.starts.push_back(column.data.size);
  column.ends.push_back(column.data.size + value.size());
  if (value.empty()) return;
  column.data.append(value.data(), value.size());
  column.data.push(',');
}

}  // namespace

// A text goes by way of `scratch`, which stays in the cache, so that a doubtful line is left as it was.
Lines read_lines(std::span<char> window, std::span<const std::string> fields,
                 std::span<const std::string> keep) {
  Buffer<char> scratch;
  scratch.set_capacity(window.size());
  Values texts(fields), kept(keep);
  Lines lines;
  lines.kept.resize(keep.size());
  for (KeptValues& column : lines.kept) column.data.set_capacity(1);
  for (size_t start = 0; start < window.size();) {
    const std::string_view rest(&window[start], window.size() - start);
    Line parser(rest, scratch.data(), kept);
    std::optional<size_t> length;
    if (fields.size() == 1) length = parser.parse(fields[0]);
    if (fields.size() > 1) length = parser.parse(choose(fields, texts, first_line(rest)));
    const std::string_view line = first_line(rest, parser.at() - rest.data());
    if (!length) kept.find_in(line);
    if (fields.empty() && line[0] == '{') length = line.size();

    if (!kept.is_plain) {
      lines.unkept.push_back(lines.starts.size());
      length.reset();
      kept.clear();
    }
    for (size_t i = 0; i < keep.size(); ++i) add(lines.kept[i], kept.found[i]);
    if (!length) lines.doubtful.push_back(lines.starts.size());
    lines.starts.push_back(start);
    lines.ends.push_back(start + length.value_or(0));
    if (!fields.empty()) std::memcpy(&window[start], scratch.data(), length.value_or(0));
    start += line.size();
  }
  return lines;
}

}  // namespace bytemill
