// Reads the strings, integers and punctuation of JSON, one at a time, without building objects.
#pragma once

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>

namespace bytemill::vocabulary {

// Never reads outside its text, and throws std::invalid_argument at what it does not expect.
class JsonCursor {
 public:
  explicit JsonCursor(std::string_view text)
      : start_(text.data()), at_(text.data()), end_(text.data() + text.size()) {}

  size_t offset() const { return at_ - start_; }
  void seek(size_t offset) { at_ = start_ + offset; }

  [[noreturn]] void fail(const std::string& problem) const {
    if (at_ == end_) throw std::invalid_argument("the JSON is cut short");
    const auto line = std::count(start_, at_, '\n') + 1;
    throw std::invalid_argument("line " + std::to_string(line) + ", byte " + std::to_string(offset()) + ": " +
                                problem);
  }

  bool sees(char mark) {
    skip_space();
    return at_ != end_ && *at_ == mark;
  }

  bool accept(char mark) {
    if (!sees(mark)) return false;
    ++at_;
    return true;
  }

  void expect(char mark) {
    if (!accept(mark)) missed(mark);
  }

  // Calls read_item for each item of an array or object.
  void each(char open, char close, auto read_item) {
    expect(open);
    if (accept(close)) return;
    do read_item();
    while (accept(','));
    expect(close);
  }

  uint64_t integer() {
    skip_space();
    return number(end_, 10);
  }

  // A view of the text itself or, for a string with escapes, of `scratch`.
  std::string_view string(std::string& scratch) {
    expect('"');
    const std::string_view start = plain_run();
    if (next() == '"') return start;
    scratch = start;
    do {
      unescape(scratch);
      scratch += plain_run();
    } while (next() != '"');
    return scratch;
  }

  // Passes over a value of any kind, checking only that its strings and brackets end.
  void skip_value() {
    std::string scratch;
    for (size_t depth = 0;;) {
      if (sees('"'))
        string(scratch);
      else if (!depth && (sees(',') || sees('}')))
        return;
      else if (const char mark = next(); mark == '[' || mark == '{')
        ++depth;
      else if (depth && (mark == ']' || mark == '}'))
        --depth;
    }
  }

 private:
  static_assert(std::endian::native == std::endian::little);
  static constexpr uint64_t kOnes = 0x0101010101010101;

  [[noreturn, gnu::noinline]] void missed(char mark) const { fail(std::string("expected '") + mark + "'"); }

  char next() {
    if (at_ == end_) missed('}');
    return *at_++;
  }

  uint64_t eight_bytes() const {
    uint64_t word;
    std::memcpy(&word, at_, 8);
    return word;
  }

  // Most of an indented file is runs of spaces, so those are skipped up to eight at a time.
  void skip_space() {
    while (at_ != end_ && static_cast<uint8_t>(*at_) <= ' ') {
      ++at_;
      if (end_ - at_ >= 8) at_ += std::countr_zero(eight_bytes() ^ (' ' * kOnes)) / 8;
    }
  }

  // Reads up to the next quote or backslash.
  std::string_view plain_run() {
    const char* start = at_;
    for (; end_ - at_ >= 8; at_ += 8) {
      // Subtracting one sets the top bit of a zero byte: 41 00 42 gives 40 FF 41, flagged 00 80 00.
      // The borrow can flag later bytes wrongly, but never an earlier one.
      const uint64_t quotes = eight_bytes() ^ ('"' * kOnes), slashes = eight_bytes() ^ ('\\' * kOnes);
      const uint64_t flags = (((quotes - kOnes) & ~quotes) | ((slashes - kOnes) & ~slashes)) & (0x80 * kOnes);
      if (flags) return {start, at_ += std::countr_zero(flags) / 8};
    }
    while (at_ != end_ && *at_ != '"' && *at_ != '\\') ++at_;
    return {start, at_};
  }

  uint64_t number(const char* stop, int base) {
    uint64_t value = 0;
    const auto [after, error] = std::from_chars(at_, stop, value, base);
    if (error != std::errc()) fail("expected a whole number");
    at_ = after;
    return value;
  }

  uint32_t utf16_unit() {
    const char* stop = at_ + std::min<ptrdiff_t>(4, end_ - at_);
    const uint64_t unit = number(stop, 16);
    if (at_ != stop) fail("a bad escape");
    return static_cast<uint32_t>(unit);
  }

  void unescape(std::string& out) {
    const char letter = next();
    if (letter != 'u') {
      const size_t named = std::string_view("bfnrt\"\\/").find(letter);
      if (named == std::string_view::npos) fail("a bad escape");
      out += "\b\f\n\r\t\"\\/"[named];
      return;
    }
    uint32_t code = utf16_unit();
    if (code >= 0xD800 && code < 0xDC00) {
      const uint32_t low = next() == '\\' && next() == 'u' ? utf16_unit() : 0;
      if (low < 0xDC00 || low > 0xDFFF) fail("half a surrogate pair");
      code = 0x10000 + ((code & 0x3FF) << 10 | (low & 0x3FF));
    }
    constexpr uint8_t kLeads[] = {0x00, 0xC0, 0xE0, 0xF0};
    int following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    out += static_cast<char>(kLeads[following] | code >> 6 * following);
    while (following--) out += static_cast<char>(0x80 | (code >> 6 * following & 0x3F));
  }

  const char* start_;
  const char* at_;
  const char* end_;
};

}  // namespace bytemill::vocabulary
