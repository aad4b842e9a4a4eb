#include "chunk/json_rows.hpp"

#include <array>
#include <bit>
#include <charconv>
#include <cstring>

#include "base/utf8.hpp"

namespace bytemill {
namespace {

char* write_plain(char* to, std::string_view text) { return std::copy(text.begin(), text.end(), to); }

char* write_number(char* to, int64_t number) { return std::to_chars(to, to + 20, number).ptr; }

char* write_escaped(char* to, uint8_t byte) {
  constexpr std::string_view kShort = "\"\\\b\f\n\r\t", kLetters = "\"\\bfnrt", kDigits = "0123456789abcdef";
  *to++ = '\\';
  for (size_t index = 0; index < kShort.size(); ++index) {
    if (kShort[index] == byte) return write_plain(to, kLetters.substr(index, 1));
  }
  to = write_plain(to, "u00");
  *to++ = kDigits[byte >> 4];
  *to++ = kDigits[byte & 15];
  return to;
}

// What is between a string's quotes. It takes at most six times the text's size.
char* write_string(char* to, std::string_view text) {
  for (size_t at = 0; at < text.size();) {
    if (text.size() - at >= 16) {
      const Bytes16 block = load<Bytes16>(&text[at]);
      std::memcpy(to, &block, 16);
      const auto [low, high] =
          std::bit_cast<std::array<uint64_t, 2>>((block < 0x20) | (block == '"') | (block == '\\'));
      const int plain = (low ? std::countr_zero(low) : 64 + std::countr_zero(high)) / 8;
      at += plain;
      to += plain;
      if (plain == 16) continue;
    }
    const uint8_t byte = text[at++];
    if (byte < 0x20 || byte == '"' || byte == '\\') {
      to = write_escaped(to, byte);
    } else {
      *to++ = byte;
    }
  }
  return to;
}

}  // namespace

Buffer<char> json_rows(const Documents& sources, const int64_t* records, const int64_t* spans,
                       const Documents& texts) {
  constexpr size_t kMostAround = 128;  // the keys, marks and numbers of a line
  size_t usual = 0;
  for (size_t row = 0; row < texts.texts.size(); ++row) {
    usual += sources.texts[row].size() + texts.texts[row].size() / 8 * 9 + kMostAround;
  }
  Buffer<char> out;
  out.set_capacity(usual);
  for (size_t row = 0; row < texts.texts.size(); ++row) {
    const std::string_view source = sources.texts[row], text = texts.texts[row];
    char* to = out.room(6 * (source.size() + text.size()) + kMostAround);
    to = write_string(write_plain(to, R"({"source":")"), source);
    to = write_number(write_plain(to, R"(","record":)"), records[row]);
    to = write_number(write_plain(to, R"(,"span":[)"), spans[2 * row]);
    to = write_number(write_plain(to, ","), spans[2 * row + 1]);
    to = write_string(write_plain(to, R"(],"text":")"), text);
    out.set_end(write_plain(to, "\"}\n"));
  }
  return out;
}

}  // namespace bytemill
