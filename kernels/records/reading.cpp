#include "records/reading.hpp"

#include <cstring>

#include "base/json_cursor.hpp"
#include "base/parallel.hpp"
#include "base/platform.hpp"
#include "base/utf8.hpp"
#include "text/documents.hpp"

namespace bytemill {
namespace {

constexpr size_t kTaskBytes = 512 << 10;

}  // namespace

bool read_at(int descriptor, size_t offset, std::span<char> out, size_t threads) {
  std::atomic<bool> whole = true;
  parallel_for((out.size() + kTaskBytes - 1) / kTaskBytes, threads, [&](size_t task, size_t) {
    const size_t start = task * kTaskBytes, size = std::min(kTaskBytes, out.size() - start);
    if (!platform::read_at(descriptor, offset + start, &out[start], size)) whole = false;
  });
  return whole;
}

Spans read_files(const char* paths, std::span<const int64_t> sizes, char* out) {
  Spans files;
  int64_t at = 0;
  for (const int64_t size : sizes) {
    checkpoint();
    const platform::OpenFile file(paths);
    paths += std::strlen(paths) + 1;
    const bool whole = size > 0 && file.read_at(0, out + at, size) && !file.read_at(size, out + at + size, 1);
    files.starts.push_back(at);
    files.ends.push_back(at += whole ? size : 0);
    if (whole && out[at - 1] != '\n') out[at++] = '\n';
  }
  return files;
}

Spans between(std::string_view text, std::string_view separator) {
  Spans found;
  int64_t start = 0;
  for (const int64_t end : separator.empty() ? std::vector<int64_t>() : find_all(text, separator)) {
    if (end > start) {
      found.starts.push_back(start);
      found.ends.push_back(end);
    }
    start = end + separator.size();
  }
  found.starts.push_back(start);
  found.ends.push_back(text.size());
  return found;
}

std::vector<int64_t> outer_commas(std::string_view text) {
  std::vector<int64_t> places;
  size_t at = 0;
  for (size_t depth = 0, newline = 0; at < text.size(); ++at) {
    const char folded = text[at] | 0x20;  // This turns [ into {, and ] into }.
    if (folded == '{') ++depth;
    if (folded == '}' && depth-- == 0) break;
    if (text[at] == ',' && depth == 0) places.push_back(at);
    if (text[at] != '"') continue;
    if (newline <= at) newline = std::min(text.find('\n', at), text.size());
    at = closing_quote(text.substr(0, newline), at + 1);
    if (at == newline) break;
  }
  places.push_back(at);
  return places;
}

// Each byte of `counts` counts one place in sixteen, and is added up before it can overflow.
size_t count_newlines(std::string_view text) {
  constexpr size_t kBlock = 240 * sizeof(Bytes16);
  size_t total = 0;
  for (; text.size() >= kBlock; text.remove_prefix(kBlock)) {
    Bytes16 counts{};
#pragma GCC unroll 8
    for (size_t at = 0; at < kBlock; at += 16) counts -= Bytes16(load<Bytes16>(&text[at]) == '\n');
    for (size_t place = 0; place < 16; ++place) total += counts[place];
  }
  return total + std::ranges::count(text, '\n');
}

void mark_white_space(std::string_view text, uint8_t* marks) {
  constexpr size_t kBlock = 256;
  const uint8_t* const bytes = bytes_of(text);
  // From the end, since a character may reach into the next block.
  for (size_t stop = text.size(), start; stop > 0; stop = start) {
    start = stop - std::min(stop, kBlock);
    uint8_t bits = 0;
    for (size_t at = start; at < stop; ++at) {
      marks[at] = (uint8_t(bytes[at] - 9) < 5) | (uint8_t(bytes[at] - 28) < 5);
      bits |= bytes[at];
    }
    for (size_t at = start; bits >= 0x80 && at < stop; ++at) {
      if (bytes[at] != 0xC2 && uint8_t(bytes[at] - 0xE1) >= 3) continue;
      const Char c = peek_char(text, at);
      const bool is_space = c.code == 0x85 || c.code == 0xA0 || c.code == 0x1680 || c.code - 0x2000 < 11 ||
                            c.code - 0x2028 < 2 || c.code == 0x202F || c.code == 0x205F || c.code == 0x3000;
      if (is_space) std::fill_n(marks + at, c.size, 1);
    }
  }
}

size_t count_words(std::string_view text) {
  constexpr size_t kBlock = 4096;
  uint8_t marks[1 + kBlock];  // The first is that of the byte before the block.
  marks[0] = 1;
  size_t words = 0;
  for (size_t size; !text.empty(); text.remove_prefix(size)) {
    size = std::min(kBlock, text.size());
    while (size < text.size() && size > kBlock - 3 && (text[size] & 0xC0) == 0x80) --size;
    mark_white_space(text.substr(0, size), marks + 1);
    uint16_t starts = 0;
    for (size_t at = 0; at < size; ++at) starts += marks[at] & (marks[at + 1] ^ 1);
    words += starts;
    marks[0] = marks[size];
  }
  return words;
}

}  // namespace bytemill
