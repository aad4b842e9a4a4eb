// The values of some fields in a record of JSON.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace bytemill {

// In each of the names, a dot is a step into an object or a part of a name.
class Values {
 public:
  explicit Values(std::span<const std::string> names) : found(names.size()), names_(names) {}

  // For a reader of the whole record: it calls `clear`, and then `see` with each member.
  void clear();
  void see(std::string_view key, std::string_view value);
  // Does the same by itself. It checks little, and so skips a long string quickly.
  void find_in(std::string_view record);

  std::vector<std::string_view> found;  // as they are spelled; empty if there is no such field
  bool is_plain = true;                 // If not, the record is left to Python's parser.

 private:
  std::span<const std::string> names_;
};

}  // namespace bytemill
