#include "text/documents.hpp"

#include <algorithm>

#include "text/validation.hpp"

namespace bytemill {
namespace {

// Whether the needle's first and last bytes are in place at any of the 64 positions from `p`.
bool has_both_ends(const char* p, std::string_view needle) {
  using Vector [[gnu::vector_size(16)]] = char;
  Vector hits{};
  for (size_t i = 0; i < 64; i += 16) {
    hits |=
        (load<Vector>(p + i) == needle.front()) & (load<Vector>(p + i + needle.size() - 1) == needle.back());
  }
  return load<uint64_t>(&hits) | load<uint64_t>(reinterpret_cast<char*>(&hits) + 8);
}

}  // namespace

std::vector<Place> invalid_places(const Documents& documents) {
  std::vector<Place> places;
  for (size_t index = 0; index < documents.texts.size(); ++index) {
    const size_t offset = valid_prefix(documents.texts[index]);
    if (offset < documents.texts[index].size()) places.push_back({index, offset});
  }
  return places;
}

std::vector<int64_t> find_all(std::string_view text, std::string_view needle) {
  std::vector<int64_t> found;
  for (size_t at = 0; at + needle.size() <= text.size();) {
    const size_t end = std::min(at + 64, text.size() - needle.size() + 1);
    __builtin_prefetch(&text[std::min(at + 2048, text.size() - 1)]);
    if (end == at + 64 && !has_both_ends(&text[at], needle)) at = end;
    while (at < end) {
      const bool whole = text[at] == needle[0] && text.substr(at).starts_with(needle);
      if (whole) found.push_back(at);
      at += whole ? needle.size() : 1;
    }
  }
  return found;
}

}  // namespace bytemill
