#include "records/reading.hpp"

#include <cstring>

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

Stretches read_files(const char* paths, std::span<const int64_t> sizes, char* out) {
  Stretches files;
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

Stretches between(std::string_view text, std::string_view separator) {
  Stretches found;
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

}  // namespace bytemill
