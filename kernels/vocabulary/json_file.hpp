// The JSON of a tokenizer's file, in which any fault is an error that names its line.
#pragma once

#include <algorithm>
#include <stdexcept>

#include "base/json_cursor.hpp"
#include "vocabulary/padded.hpp"

namespace bytemill::vocabulary {

// Throws std::invalid_argument at what it does not expect.
class JsonFile : public JsonCursor<false> {
 public:
  explicit JsonFile(std::string_view text)
      : JsonCursor(text.data(), text.data() + text.size()), start_(text.data()) {}

  size_t offset() const { return at_ - start_; }
  std::string_view whole() const { return {start_, end_}; }
  void seek(size_t offset) { at_ = start_ + offset; }

  [[noreturn, gnu::noinline]] void fail(std::string_view problem) const {
    if (at_ == end_) throw std::invalid_argument("the JSON is cut short");
    const auto line = std::count(start_, at_, '\n') + 1;
    throw std::invalid_argument("line " + std::to_string(line) + ", byte " + std::to_string(offset()) + ": " +
                                std::string(problem));
  }

  bool sees(char mark) {
    skip_spaces();
    return at_ != end_ && *at_ == mark;
  }

  [[gnu::always_inline]] void expect(char mark) {
    if (!take(mark)) [[unlikely]]
      fail_to_find(mark);
  }

  // Calls read_item for each item of an array or object.
  void each(char open, char close, auto read_item) {
    expect(open);
    if (take(close)) return;
    do read_item();
    while (take(','));
    expect(close);
  }

  uint64_t integer() {
    skip_spaces();
    uint64_t value = 0;
    const auto [after, error] = std::from_chars(at_, end_, value);
    if (error != std::errc()) fail("expected a whole number");
    at_ = after;
    return value;
  }

  // A string's text: a view of the JSON itself or, if it has escapes, of `scratch`. Either way, kPadding
  // more bytes can be read after it.
  [[gnu::always_inline]] std::string_view text(std::string& scratch) {
    expect('"');
    const char* first = at_;
    for (const char* at = first; end_ - at >= ptrdiff_t{16 + kPadding}; at += 16) {
      const int plain = plain_bytes(load<Bytes16>(at));
      if (plain == 16) continue;
      if (at[plain] != '"') break;
      at_ = at + plain + 1;
      return {first, at + plain};
    }
    return copied_text(scratch);
  }

  void skip() {
    if (!skip_value(0)) fail("the JSON is malformed, or nested too deeply");
  }

 private:
  [[noreturn, gnu::noinline]] void fail_to_find(char mark) const {
    fail(std::string("expected '") + mark + "'");
  }

  [[gnu::noinline]] std::string_view copied_text(std::string& scratch) {
    const char* first = at_;
    if (!skip_string()) fail("a string has a bad escape, half a surrogate pair, or a control character");
    scratch.resize(at_ - first + kPadding);
    char* end = scratch.data();
    at_ = first;
    string<true>(end);
    return {scratch.data(), end};
  }

  // How many bytes come before the first quote, backslash or control character.
  static int plain_bytes(Bytes16 block) {
    const auto [low, high] = special_bytes(block);
    return (std::countr_zero(low) + (std::countr_zero(high) & -int{low == 0})) / 8;
  }

  const char* start_;
};

}  // namespace bytemill::vocabulary
