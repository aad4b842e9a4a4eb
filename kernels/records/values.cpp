#include "records/values.hpp"

#include <algorithm>

#include "base/json_cursor.hpp"

namespace bytemill {
namespace {

class ValueFinder : public JsonCursor<true> {
 public:
  using JsonCursor::JsonCursor;

  // Calls `visit` with the key and the value of each member of an object.
  bool members(auto visit) {
    if (!take('{')) return false;
    if (take('}')) return true;
    do {
      if (!take('"')) return false;
      const char* start = at_;
      if (!skip_string()) return false;
      const std::string_view key(start, at_ - 1);
      if (!take(':') || key.find('\\') != key.npos) return false;
      skip_spaces();
      start = at_;
      if (!(take('"') ? leap_over_string() : skip_value(0))) return false;
      visit(key, std::string_view(start, at_));
    } while (take(','));
    return take('}');
  }

 private:
  // A quote ends the string unless an odd number of backslashes stand before it.
  bool leap_over_string() {
    for (;;) {
      const char* quote = static_cast<const char*>(std::memchr(at_, '"', end_ - at_));
      if (!quote) return false;
      at_ = quote + 1;
      while (quote[-1] == '\\') --quote;
      if ((at_ - quote) % 2) return true;
    }
  }
};

// Follows `path` from `value`, which becomes empty if that leads nowhere.
bool descend(std::string_view& value, std::string_view path) {
  const size_t dot = path.find('.');
  std::string_view inner = value.substr(0, 0);
  const auto look = [&](std::string_view key, std::string_view found) {
    if (key == path.substr(0, dot)) inner = found;
  };
  if (value.starts_with('{') && !ValueFinder(value.data(), value.data() + value.size()).members(look))
    return false;
  value = inner;
  return dot == path.npos || descend(value, path.substr(dot + 1));
}

}  // namespace

bool find_values(std::string_view record, std::span<const std::string> names, int64_t* spans) {
  std::fill_n(spans, 2 * names.size(), 0);
  bool is_plain = true;
  const auto look = [&](std::string_view key, std::string_view whole) {
    for (size_t i = 0; i < names.size(); ++i) {
      const std::string_view name = names[i];
      if (!name.starts_with(key)) continue;
      std::string_view value = whole;
      if (name.size() > key.size()) {
        if (name.find('.') != key.size()) continue;
        is_plain &= descend(value, name.substr(key.size() + 1));
      }
      is_plain &= spans[2 * i + 1] == 0;  // The name leads to two places.
      spans[2 * i] = value.data() - record.data();
      spans[2 * i + 1] = spans[2 * i] + value.size();
    }
  };
  return ValueFinder(record.data(), record.data() + record.size()).members(look) && is_plain;
}

}  // namespace bytemill
