#include "text/documents.hpp"

#include <string>

#include "text/rules.hpp"
#include "text/utf8.hpp"

namespace bytemill {

std::vector<Place> invalid_places(const Documents& documents) {
  std::vector<Place> places;
  for (size_t index = 0; index < documents.texts.size(); ++index) {
    const size_t offset = valid_prefix(documents.texts[index]);
    if (offset < documents.texts[index].size()) places.push_back({index, offset});
  }
  return places;
}

std::vector<int64_t> find_all(std::string_view text, std::string_view needle) {
  std::string tables(3 * 256, 1);
  for (size_t place = 0; place < std::min<size_t>(3, needle.size()); ++place) {
    tables.replace(place * 256, 256, 256, 0)[place * 256 + bytes_of(needle)[place]] = 1;
  }
  const Rules rules(tables);
  Matches starts(rules, text);
  std::vector<int64_t> found;
  for (size_t at = 0; (at = starts.next(at)) < text.size();) {
    const bool whole = text.substr(at).starts_with(needle);
    if (whole) found.push_back(at);
    at += whole ? needle.size() : 1;
  }
  return found;
}

}  // namespace bytemill
