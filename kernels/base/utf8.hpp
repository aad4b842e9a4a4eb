// Reading and writing the characters of UTF-8.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "base/errors.hpp"
#include "common/characters.hpp"

namespace bytemill {

using Bytes16 [[gnu::vector_size(16)]] = uint8_t;

inline const uint8_t* bytes_of(std::string_view text) {
  return reinterpret_cast<const uint8_t*>(text.data());
}
inline bool is_continuation(uint8_t byte) { return (byte & 0xC0) == 0x80; }

template <class Word>
Word load(const void* from) {
  Word word;
  std::memcpy(&word, from, sizeof word);
  return word;
}

// The character that starts at `at`, which is inside `text`.
inline Char peek_char(std::string_view text, size_t at) {
  const uint8_t* p = bytes_of(text) + at;
  const size_t left = text.size() - at;
  const uint32_t lead = p[0];
  if (lead < 0x80) return {lead, 1};
  if (lead < 0xE0) {
    if (lead < 0xC2 || left < 2 || !is_continuation(p[1])) return {};
    return {(lead & 0x1F) << 6 | (p[1] & 0x3F), 2};
  }
  if (left < 3 || (load<uint16_t>(p + 1) & 0xC0C0) != 0x8080) return {};
  const uint32_t code = (lead & 0x0F) << 12 | (p[1] & 0x3F) << 6 | (p[2] & 0x3F);
  if (lead < 0xF0) return code < 0x800 || code - 0xD800 < 0x800 ? Char{} : Char{code, 3};
  if (lead > 0xF4 || left < 4 || !is_continuation(p[3])) return {};
  const uint32_t wide = code << 6 | (p[3] & 0x3F);
  return wide - 0x10000 < 0x100000 ? Char{wide, 4} : Char{};
}

// The character that ends at `end`, which is above 0.
inline Char peek_char_before(std::string_view text, size_t end) {
  size_t start = end - 1;
  while (start > 0 && end - start < 4 && is_continuation(text[start])) --start;
  const Char found = peek_char(text, start);
  return found.size == end - start ? found : Char{};
}

// Writes up to four bytes, and returns their end.
inline char* write_char(char* out, uint32_t code) {
  static constexpr uint8_t kLead[] = {0x00, 0xC0, 0xE0, 0xF0};
  const int rest = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  *out++ = static_cast<char>(kLead[rest] | code >> (6 * rest));
  for (int i = rest - 1; i >= 0; --i) *out++ = static_cast<char>(0x80 | (code >> (6 * i) & 0x3F));
  return out;
}

inline void append_char(std::string& text, uint32_t code) {
  char bytes[4];
  text.append(bytes, write_char(bytes, code));
}

}  // namespace bytemill
