#include "records/reading.hpp"

#include "base/parallel.hpp"
#include "base/platform.hpp"
#include "text/documents.hpp"

namespace bytemill {
namespace {

constexpr size_t kTaskBytes = 512 << 10;

size_t tasks_for(size_t size) { return (size + kTaskBytes - 1) / kTaskBytes; }

// Whether two occurrences can overlap, as those of "\n\n" do. Then which ones count depends on all before.
bool can_overlap(std::string_view separator) {
  for (size_t shift = 1; shift < separator.size(); ++shift) {
    if (separator.starts_with(separator.substr(shift))) return true;
  }
  return false;
}

}  // namespace

bool read_at(int descriptor, size_t offset, std::span<char> out, size_t threads) {
  std::atomic<bool> whole = true;
  parallel_for(tasks_for(out.size()), threads, [&](size_t task, size_t) {
    const size_t start = task * kTaskBytes, size = std::min(kTaskBytes, out.size() - start);
    if (!platform::read_at(descriptor, offset + start, &out[start], size)) whole = false;
  });
  return whole;
}

std::vector<int64_t> find_separators(std::string_view text, std::string_view separator, size_t threads) {
  if (threads == 1 || can_overlap(separator)) return find_all(text, separator);
  std::vector<std::vector<int64_t>> found(tasks_for(text.size()));
  parallel_for(found.size(), threads, [&](size_t task, size_t) {
    found[task] = find_all(text.substr(task * kTaskBytes, kTaskBytes + separator.size() - 1), separator);
  });
  std::vector<int64_t> all;
  for (size_t task = 0; task < found.size(); ++task) {
    for (const int64_t offset : found[task]) all.push_back(task * kTaskBytes + offset);
  }
  return all;
}

}  // namespace bytemill
