#include "records/values.hpp"

#include <algorithm>

#include "base/json_cursor.hpp"

namespace bytemill {
namespace {

class Members : public JsonCursor<true> {
 public:
  explicit Members(std::string_view object) : JsonCursor(object.data(), object.data() + object.size()) {}

  // Calls `visit` with the key and the value of each.
  bool each(auto visit) {
    return take('{') && members([&](std::string_view key) {
             const char* start = at_;
             if (!(take('"') ? leap_over_string() : skip_value(0))) return false;
             visit(key, std::string_view(start, at_));
             return true;
           });
  }

 private:
  bool leap_over_string() {
    at_ += closing_quote({at_, end_}, 0);
    return take('"');
  }
};

// Follows `path` from `value`, which becomes empty if that leads nowhere.
bool descend(std::string_view& value, std::string_view path) {
  const size_t dot = path.find('.');
  std::string_view inner = value.substr(0, 0);
  const auto look = [&](std::string_view key, std::string_view found) {
    if (key == path.substr(0, dot)) inner = found;
  };
  if (value.starts_with('{') && !Members(value).each(look)) return false;
  value = inner;
  return dot == path.npos || descend(value, path.substr(dot + 1));
}

}  // namespace

void Values::clear() {
  std::ranges::fill(found, std::string_view());
  is_plain = true;
}

void Values::see(std::string_view key, std::string_view whole) {
  for (size_t i = 0; i < names_.size(); ++i) {
    const std::string_view name = names_[i];
    if (!name.starts_with(key)) continue;
    std::string_view value = whole;
    if (name.size() > key.size()) {
      if (name.find('.') != key.size()) continue;
      is_plain &= descend(value, name.substr(key.size() + 1));
    }
    is_plain &= !found[i].data();  // The name leads to two places.
    found[i] = value;
  }
}

void Values::find_in(std::string_view record) {
  clear();
  if (found.empty()) return;
  if (!Members(record).each([&](auto key, auto value) { see(key, value); })) is_plain = false;
}

}  // namespace bytemill
