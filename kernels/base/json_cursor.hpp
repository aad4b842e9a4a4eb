// Reads JSON one part at a time, without building objects.
#pragma once

#include <array>
#include <bit>
#include <charconv>

#include "base/utf8.hpp"

namespace bytemill {

// Where the string that starts at `start`, after its quote, ends, or else the text's size. It checks nothing.
inline size_t closing_quote(std::string_view text, size_t start) {
  for (size_t at = start; (at = text.find('"', at)) != text.npos; ++at) {
    size_t run = at;  // An odd number of backslashes escape it.
    while (run > start && text[run - 1] == '\\') --run;
    if ((at - run) % 2 == 0) return at;
  }
  return text.size();
}

// Each method reads past one part, and returns whether that is valid. If it is not, the cursor stays near
// the fault. None reads outside the text, nor with `kOneLine` past a newline. UTF-8 is not checked.
template <bool kOneLine>
class JsonCursor {
 public:
  static constexpr int kDeepest = 256;

  JsonCursor(const char* at, const char* end) : at_(at), end_(end) {}

  const char* at() const { return at_; }

  void skip_spaces() {
    while (at_ < end_ && (*at_ == ' ' || *at_ == '\t' || *at_ == '\r' || (!kOneLine && *at_ == '\n'))) {
      ++at_;
      // Most of an indented file is runs of spaces, so those are skipped up to eight at a time.
      if (!kOneLine && end_ - at_ >= 8) at_ += std::countr_zero(load<uint64_t>(at_) ^ 0x2020202020202020) / 8;
    }
  }

  // Reads past `mark`, if it comes next.
  bool take(char mark) {
    skip_spaces();
    return next_is(mark);
  }

  // From after its opening quote, a string. With `kCopy` its text goes to `out`, which moves on. `out` needs
  // room for the rest of the JSON, or for the string as it is spelled and 16 bytes more.
  template <bool kCopy>
  bool string(char*& out) {
    // These are copies, because the compiler must assume that a store through `char*` changes any member.
    const char *at = at_, *const end = end_;
    char* to = out;
    for (;;) {
      if (end - at >= 16) {
        const Bytes16 block = load<Bytes16>(at);
        if (kCopy) std::memcpy(to, &block, 16);
        const auto [low, high] = special_bytes(block);
        if (!(low | high)) {
          at += 16;
          to += 16 * kCopy;
          continue;
        }
        const int plain = (low ? std::countr_zero(low) : 64 + std::countr_zero(high)) / 8;
        at += plain;
        to += plain * kCopy;
      }
      if (at == end || static_cast<uint8_t>(*at) < 0x20) return stop_at(at);
      char byte = *at++;
      if (byte == '"') break;
      if (byte == '\\') {
        if (at < end && *at == 'u') {
          uint32_t code = 0;
          if (!code_point(at, code)) return stop_at(at);
          if (kCopy) to = write_char(to, code);
          continue;
        }
        byte = at < end ? kEscapes[static_cast<uint8_t>(*at)] : 0;
        if (!byte) return stop_at(at);
        ++at;
      }
      if (kCopy) *to++ = byte;
    }
    at_ = at;
    out = to;
    return true;
  }

  bool skip_string() {
    char* unused = nullptr;
    return string<false>(unused);
  }

  // A value of any kind, which lies inside `depth` others.
  bool skip_value(int depth) {
    if (depth >= kDeepest) return false;
    if (take('"')) return skip_string();
    const bool object = next_is('{');
    if (!object && !next_is('[')) return word("true") || word("false") || word("null") || number();
    const char close = object ? '}' : ']';
    if (take(close)) return true;
    do {
      if (object && !(take('"') && skip_string() && take(':'))) return false;
      if (!skip_value(depth + 1)) return false;
    } while (take(','));
    return take(close);
  }

  // From after its opening brace, an object. `read(key)` reads past each value, from its first byte. A key
  // that has an escape counts as a fault.
  bool members(auto read) {
    if (take('}')) return true;
    do {
      if (!take('"')) return false;
      const char* start = at_;
      if (!skip_string()) return false;
      const std::string_view key(start, at_ - 1);
      if (!take(':') || key.find('\\') != key.npos) return false;
      skip_spaces();
      if (!read(key)) return false;
    } while (take(','));
    return take('}');
  }

 protected:
  // 0xFF for each byte of a string that needs a look. XOR with 2 moves the quote, 0x22, next to the controls.
  static std::array<uint64_t, 2> special_bytes(Bytes16 block) {
    return std::bit_cast<std::array<uint64_t, 2>>(((block ^ 2) <= 0x20) | (block == '\\'));
  }

  const char* at_;
  const char* end_;

 private:
  // What the letter after a backslash stands for, or zero.
  static constexpr auto kEscapes = [] {
    std::array<char, 256> table{};
    for (const char* pair = "\"\"\\\\//b\bf\fn\nr\rt\t"; *pair; pair += 2) table[pair[0]] = pair[1];
    return table;
  }();

  bool stop_at(const char* fault) {
    at_ = fault;
    return false;
  }

  bool next_is(char byte) {
    const bool found = at_ < end_ && *at_ == byte;
    at_ += found;
    return found;
  }

  bool word(std::string_view text) {
    const bool found = std::string_view(at_, end_).starts_with(text);
    at_ += found * text.size();
    return found;
  }

  bool digits() {
    const char* first = at_;
    while (at_ < end_ && *at_ >= '0' && *at_ <= '9') ++at_;
    return at_ > first;
  }

  bool number() {
    next_is('-');
    if (!next_is('0') && !digits()) return false;
    if (next_is('.') && !digits()) return false;
    if (!next_is('e') && !next_is('E')) return true;
    if (!next_is('+')) next_is('-');
    return digits();
  }

  // From the "u" of an escape, four hexadecimal digits.
  bool four_digits(const char*& at, uint32_t& code) const {
    if (end_ - at < 5 || *at != 'u' || std::from_chars(at + 1, at + 5, code, 16).ptr != at + 5) return false;
    at += 5;
    return true;
  }

  // One escape, or a pair of surrogates.
  bool code_point(const char*& at, uint32_t& code) const {
    if (!four_digits(at, code)) return false;
    if (code >> 11 != 0xD800 >> 11) return true;
    if (code >= 0xDC00 || at == end_ || *at != '\\') return false;
    ++at;
    uint32_t low = 0;
    if (!four_digits(at, low) || low >> 10 != 0xDC00 >> 10) return false;
    code = 0x10000 + ((code & 0x3FF) << 10 | (low & 0x3FF));
    return true;
  }
};

}  // namespace bytemill
