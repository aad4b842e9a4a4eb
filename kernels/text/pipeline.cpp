#include "text/pipeline.hpp"

namespace bytemill {
namespace {

// A cut of the passages is one of the raw document if no rewrite and no added token comes near it.
bool holds(const Pipeline& pipeline, std::string_view text, size_t cut) {
  const bool strip = pipeline.raw_tokens.strip() || pipeline.normal_tokens.strip();
  Range near{cut, cut};
  for (size_t i = 0; i < pipeline.margin; ++i) {
    const Char before = peek_char_before(text, near.start), after = peek_char(text, near.end);
    if (!before.size || !after.size) return false;
    const uint8_t left = pipeline.traits[before.code], right = pipeline.traits[after.code];
    if (!(left & right & kUntouched)) return false;
    // A token that strips spaces must not reach across the cut, or take the character after the next.
    if (strip && (i == 0 ? left : i == 1 ? right : 0) & kSpace) return false;
    near = {near.start - before.size, near.end + after.size};
  }
  return !pipeline.raw_tokens.touch(text, near) && !pipeline.normal_tokens.touch(text, {cut - 4, cut + 8});
}

}  // namespace

size_t Pipeline::reach() const {
  return 4 * margin + 8 + std::max(raw_tokens.longest(), normal_tokens.longest());
}

std::optional<size_t> Pipeline::next_cut_in_chain(std::string_view text, size_t from) const {
  if (!cuts || text.size() < 2 * reach()) return std::nullopt;
  const size_t last = text.size() - reach();
  Matches matches(*cuts, text);
  for (size_t cut = std::max(from, reach()), tries = 0; (cut = matches.next(cut - 1) + 1) <= last; ++cut) {
    if (holds(*this, text, cut)) return cut;
    if (++tries % 4096 == 0) checkpoint();
  }
  return std::nullopt;
}

std::optional<size_t> Pipeline::last_cut(std::string_view text) const {
  std::optional<size_t> found;
  for (size_t window = reach() + 16; cuts && !found && text.size() >= 2 * reach(); window = 2 * window) {
    const size_t from = text.size() - std::min(text.size(), window);
    for (auto cut = next_cut_in_chain(text, from); cut; cut = next_cut_in_chain(text, *cut + 1)) found = cut;
    text = text.substr(0, from ? from + reach() : 0);
  }
  return found;
}

std::vector<Place> Pipeline::plan(const Documents& documents, size_t size, bool whole_documents) const {
  constexpr size_t kCostOfDocument = 16;
  std::vector<Place> places{{0, 0}};
  size_t filled = 0;
  for (size_t index = 0; index < documents.texts.size(); ++index) {
    const std::string_view text = documents.texts[index];
    if (filled >= size) {
      places.push_back({index, 0});
      filled = 0;
    }
    size_t start = 0;
    while (!whole_documents && filled + text.size() - start > size + size / 4) {
      const auto cut = next_cut_in_chain(text, start + size - filled);
      if (!cut) break;
      start = *cut;
      places.push_back({index, start});
      filled = 0;
    }
    filled += text.size() - start + kCostOfDocument;
  }
  places.push_back({documents.texts.size(), 0});
  return places;
}

}  // namespace bytemill
