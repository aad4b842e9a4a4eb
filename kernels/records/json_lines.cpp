#include "records/json_lines.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>
#include <utility>

namespace bytemill {
namespace {

constexpr int kDeepest = 64;

using Block = uint8_t __attribute__((vector_size(16)));

// What the letter after a backslash stands for, or zero.
constexpr auto kEscapes = [] {
  std::array<char, 256> table{};
  for (const char* pair = "\"\"\\\\//b\bf\fn\nr\rt\t"; *pair; pair += 2) table[pair[0]] = pair[1];
  return table;
}();

char* put_utf8(char* out, uint32_t code) {
  const int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  *out++ = static_cast<char>(more ? (0xFF80 >> more) | code >> 6 * more : code);
  for (int shift = 6 * (more - 1); shift >= 0; shift -= 6) *out++ = 0x80 | (code >> shift & 0x3F);
  return out;
}

// Each method reads past one part of a line, and returns whether that is plainly valid. None reads past a
// newline, and the text never grows, so it stays behind the byte being read.
class Line {
 public:
  Line(const char* at, const char* end, char* out) : at_(at), end_(end), out_(out) {}

  // The length of the text. On success, `at()` is the line's newline or the end of the data.
  int64_t parse(std::string_view field) {
    const char* text = out_;
    const bool valid = take('{') && object(field, true, 0) && found_;
    skip_spaces();
    return valid && (at_ == end_ || *at_ == '\n') ? out_ - text : Lines::kDoubtful;
  }

  const char* at() const { return at_; }

 private:
  void skip_spaces() {
    while (at_ < end_ && (*at_ == ' ' || *at_ == '\t' || *at_ == '\r')) ++at_;
  }

  bool next_is(char byte) { return at_ < end_ && *at_ == byte && (++at_, true); }

  bool take(char byte) { return skip_spaces(), next_is(byte); }

  bool word(std::string_view text) {
    return std::string_view(at_, end_).starts_with(text) && (at_ += text.size(), true);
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

  // `path` is what is left of the field's name, and is empty in an object that does not lead to the text.
  bool object(std::string_view path, bool top, int depth) {
    if (take('}')) return true;
    const size_t dot = path.find('.');
    bool matched = false;
    do {
      if (!take('"')) return false;
      const char* start = at_;
      if (!string<false>()) return false;
      const std::string_view key(start, at_ - 1);
      if (!take(':') || (!path.empty() && key.find('\\') != key.npos)) return false;
      const bool is_text = !path.empty() && key == path && (top || dot == path.npos);
      if (is_text || (dot != path.npos && key == path.substr(0, dot))) {
        if (std::exchange(matched, true)) return false;
        if (is_text ? !(found_ = take('"') && string<true>())
                    : depth == kDeepest || !take('{') || !object(path.substr(dot + 1), false, depth + 1)) {
          return false;
        }
      } else if (!value(depth + 1)) {
        return false;
      }
    } while (take(','));
    return take('}');
  }

  bool value(int depth) {
    if (depth >= kDeepest) return false;
    if (take('"')) return string<false>();
    if (next_is('{')) return object({}, false, depth);
    if (!next_is('[')) return word("true") || word("false") || word("null") || number();
    if (take(']')) return true;
    do {
      if (!value(depth + 1)) return false;
    } while (take(','));
    return take(']');
  }

  // From after the opening quote. The pointers are local, since a store through `char*` could change members.
  template <bool kCopy>
  bool string() {
    const char *at = at_, *const end = end_;
    char* out = out_;
    for (;;) {
      if (end - at >= 16) {
        Block block;
        std::memcpy(&block, at, 16);
        if (kCopy) std::memcpy(out, &block, 16);
        // 0xFF for each byte that needs a look. XOR with 2 moves the quote, 0x22, next to the controls.
        const auto [low, high] =
            std::bit_cast<std::array<uint64_t, 2>>(((block ^ 2) <= 0x20) | (block == '\\'));
        if (!(low | high)) {
          at += 16, out += 16 * kCopy;
          continue;
        }
        const int plain = (low ? std::countr_zero(low) : 64 + std::countr_zero(high)) / 8;
        at += plain, out += plain * kCopy;
      }
      if (at == end || static_cast<uint8_t>(*at) < 0x20) return false;
      char byte = *at++;
      if (byte == '"') break;
      if (byte == '\\') {
        if (at == end) return false;
        if (*at == 'u') {
          uint32_t code;
          if (!code_point(at, code)) return false;
          if (kCopy) out = put_utf8(out, code);
          continue;
        }
        if (!(byte = kEscapes[static_cast<uint8_t>(*at++)])) return false;
      }
      if (kCopy) *out++ = byte;
    }
    at_ = at, out_ = out;
    return true;
  }

  // From the "u" of an escape: one code unit, or a pair of surrogates.
  bool code_point(const char*& at, uint32_t& code) const {
    const auto unit = [&](uint32_t& value) {
      return end_ - at >= 5 && *at == 'u' && std::from_chars(at + 1, at + 5, value, 16).ptr == at + 5 &&
             (at += 5, true);
    };
    if (!unit(code)) return false;
    if (code >> 11 != 0xD800 >> 11) return true;
    uint32_t low;
    if (code >= 0xDC00 || at == end_ || *at++ != '\\' || !unit(low) || low >> 10 != 0xDC00 >> 10)
      return false;
    code = 0x10000 + ((code & 0x3FF) << 10 | (low & 0x3FF));
    return true;
  }

  const char* at_;
  const char* const end_;
  char* out_;
  bool found_ = false;
};

}  // namespace

Lines extract_field(std::string_view data, std::string_view field, bool last, char* out) {
  if (!last) data = data.substr(0, data.rfind('\n') + 1);
  Lines lines;
  for (size_t start = 0; start < data.size(); lines.bounds.push_back(start)) {
    Line line(data.data() + start, data.data() + data.size(), out + start);
    lines.lengths.push_back(line.parse(field));
    start = std::min(data.find('\n', line.at() - data.data()), data.size() - 1) + 1;
  }
  return lines;
}

}  // namespace bytemill
