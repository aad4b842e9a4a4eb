#include "text/graphemes.hpp"

#include "base/utf8.hpp"

namespace bytemill {
namespace {

using Entry = Graphemes::Entry;

// Reads a text backwards. Before its start lie characters of no special kind.
class Backwards {
 public:
  Backwards(const Graphemes& graphemes, std::string_view text) : graphemes_(graphemes), text_(text) {}

  Entry next() {
    if (text_.empty()) return {};
    const Char c = peek_char_before(text_, text_.size());
    text_.remove_suffix(c.size);
    return graphemes_.entries[c.code];
  }

 private:
  const Graphemes& graphemes_;
  std::string_view text_;
};

bool ends_in_joined_pictograph(Backwards text) {
  if (text.next().kind != Graphemes::kJoiner) return false;
  Entry entry = text.next();
  while (entry.kind == Graphemes::kExtend) entry = text.next();
  return entry.kind == Graphemes::kPictograph;
}

bool ends_in_linked_consonant(Backwards text) {
  bool linked = false;
  Entry entry = text.next();
  for (; entry.in_conjunct; entry = text.next()) linked |= entry.links;
  return linked && entry.kind == Graphemes::kConsonant;
}

}  // namespace

bool Graphemes::is_boundary(std::string_view text, size_t at) const {
  if (at == 0 || at == text.size()) return true;
  if (text[at - 1] == '\r' && text[at] == '\n') return false;
  const Backwards left(*this, text.substr(0, at));
  const uint8_t before = Backwards(left).next().kind;
  const uint8_t after = entries[read_char(bytes_of(text) + at).code].kind;
  if (before == kControl || after == kControl) return true;
  if (before == kPrepend) return false;
  const bool after_vowel = before == kVowelJamo || before == kOpenSyllable;
  switch (after) {
    case kExtend:
    case kJoiner:
    case kSpacingMark:
      return false;
    case kPictograph:
      return !ends_in_joined_pictograph(left);
    case kConsonant:
      return !ends_in_linked_consonant(left);
    case kLeadingJamo:
    case kOpenSyllable:
    case kClosedSyllable:
      return before != kLeadingJamo;
    case kVowelJamo:
      return before != kLeadingJamo && !after_vowel;
    case kTrailingJamo:
      return before != kTrailingJamo && before != kClosedSyllable && !after_vowel;
    default:
      return true;
  }
}

}  // namespace bytemill
