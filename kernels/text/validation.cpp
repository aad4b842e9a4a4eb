#include "text/validation.hpp"

#include "text/matches.hpp"

namespace bytemill {
namespace {

// Windows of three bytes that are wrong, or that belong to a character of four.
Rules suspects() {
  struct Bytes {
    uint8_t first, count;  // wraps past 0xFF, and a count of 0 is all bytes
  };
  constexpr Bytes kAny{0, 0}, kAscii{0, 0x80}, kRest{0x80, 0x40}, kStart{0xC0, 0xC0};
  constexpr Bytes kWindows[8][3] = {
      {{0xC0, 0x40}, kStart, kAny},     // too short
      {{0xE0, 0x20}, kAny, kStart},     //
      {kAscii, kRest, kAny},            // too long
      {{0xC0, 0x20}, kAny, kRest},      //
      {kRest, kRest, kRest},            // too long, or of four bytes
      {{0xC0, 2}, kAny, kAny},          // has a shorter spelling
      {{0xE0, 1}, {0x80, 0x20}, kAny},  //
      {{0xED, 1}, {0xA0, 0x20}, kAny},  // a surrogate
  };
  std::string tables(3 * 256, 0);
  for (int rule = 0; rule < 8; ++rule) {
    for (int place = 0; place < 3; ++place) {
      const auto [first, count] = kWindows[rule][place];
      for (int i = 0; i < (count ? count : 256); ++i) tables[place * 256 + (first + i) % 256] |= 1 << rule;
    }
  }
  for (int lead = 0xF0; lead <= 0xFF; ++lead) tables[lead] |= 1 << 5;
  return Rules(tables);
}

// Skips ASCII, and stops less than 32 bytes short of whatever else there is.
size_t skip_ascii(std::string_view text, size_t at) {
  for (; at + 32 <= text.size(); at += 32) {
    uint64_t bits = 0;
    for (size_t i = 0; i < 32; i += 8) bits |= load<uint64_t>(&text[at + i]);
    if (bits & 0x8080808080808080) return at;
  }
  while (at < text.size() && bytes_of(text)[at] < 0x80) ++at;
  return at;
}

}  // namespace

size_t valid_prefix(std::string_view text) {
  static const Rules rules = suspects();
  Matches matches(rules, text);
  for (size_t at = 0; (at = skip_ascii(text, at)) < text.size();) {
    if (is_continuation(text[at])) return at;
    const size_t suspect = matches.next(at);
    if (suspect == text.size()) break;
    // Back to the start of its character. All before that is sound, and the fault is at most one further.
    size_t start = suspect;
    while (start > at && is_continuation(text[start])) --start;
    for (at = start; at <= suspect;) {
      const uint32_t size = peek_char(text, at).size;
      if (size == 0) return at;
      at += size;
    }
  }
  return text.size();
}

}  // namespace bytemill
