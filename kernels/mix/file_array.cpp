#include "mix/file_array.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>
#include <optional>
#include <stdexcept>

#include "base/checkpoint.hpp"
#include "base/memory.hpp"
#include "base/platform.hpp"

// The files are read and not mapped, since mapped pages would count as the process's memory. But a call for
// each tiny document would take most of the time. So the runs are sorted into regions of the array, and a
// region that has many short runs is read whole.

namespace bytemill {
namespace {

constexpr size_t kRegionBytes = 256 << 10;  // which stay in a core's cache
constexpr size_t kWorthACall = 3 << 10;     // bytes that take as long to read as one more call does
constexpr size_t kRunsAhead = 16;           // runs whose places are fetched in advance

struct PlacedRun {
  size_t start;
  uint32_t length, place;
};

template <class From, class To>
void convert_ids(const char* from, size_t count, char* to) {
  std::copy_n(reinterpret_cast<const From*>(from), count, reinterpret_cast<To*>(to));
}

}  // namespace

// It keeps one file open at a time, so any number of files can be read.
class FileArray::Reader {
 public:
  Reader(const FileArray& array, size_t width) : array_(array), width_(width) {}

  void read(size_t start, size_t length, char* out) {
    while (length) {
      const std::vector<size_t>& starts = array_.starts_;
      if (start < starts[number_] || start >= starts[number_ + 1]) {
        number_ = std::ranges::upper_bound(starts, start) - starts.begin() - 1;
        open_.reset();
      }
      const size_t count = std::min({length, starts[number_ + 1] - start, kRegionBytes});
      read_from_file(start - starts[number_], count, out);
      start += count, length -= count, out += count * width_;
    }
  }

 private:
  void read_from_file(size_t first, size_t count, char* out) {
    const File& file = array_.files_[number_];
    if (file.path.empty()) {
      std::memset(out, 1, count * width_);
      return;
    }
    if (!open_) open_.emplace(file.path.c_str());
    char* target = file.width == width_ ? out : unconverted_.room(count * file.width);
    if (!open_->read_at(file.header + first * file.width, target, count * file.width)) {
      throw UnreadableFile{number_};
    }
    if (file.width < width_) convert_ids<uint16_t, uint32_t>(target, count, out);
    if (file.width > width_) convert_ids<uint32_t, uint16_t>(target, count, out);
  }

  const FileArray& array_;
  size_t width_, number_ = 0;
  std::optional<platform::OpenFile> open_;
  Buffer<char> unconverted_;
};

FileArray::FileArray(std::vector<File> files) : files_(std::move(files)), starts_{0} {
  for (const File& file : files_) starts_.push_back(starts_.back() + file.items);
}

void FileArray::gather(std::span<const int64_t> runs, size_t columns, size_t width,
                       std::span<char> out) const {
  const auto is_id = [](size_t bytes) { return bytes == 2 || bytes == 4; };
  for (const File& file : files_) {
    if (file.width != width && !(is_id(file.width) && is_id(width))) {
      throw std::invalid_argument("the items have another width");
    }
  }
  const size_t count = runs.size() / columns;
  size_t lowest = size(), highest = 0, room = std::min<size_t>(out.size() / width, UINT32_MAX);
  const auto length_at = [&](size_t i) -> size_t { return columns == 1 ? 1 : runs[i + 1]; };
  for (size_t i = 0; i < runs.size(); i += columns) {
    const size_t start = runs[i], length = length_at(i);
    if (start > size() || length > size() - start || length > room) {
      throw std::invalid_argument("a run lies outside the files, or does not fit");
    }
    lowest = std::min(lowest, start), highest = std::max(highest, start), room -= length;
  }
  if (!count) return;

  // A counting sort. Where the runs are far apart, regions are larger, so that they do not outnumber them.
  const int shift = std::bit_width(std::max(kRegionBytes / width / 2, (highest - lowest) / count));
  std::vector<size_t> ends(((highest - lowest) >> shift) + 1);
  for (size_t i = 0; i < runs.size(); i += columns) ++ends[(runs[i] - lowest) >> shift];
  std::exclusive_scan(ends.begin(), ends.end(), ends.begin(), size_t{0});
  Buffer<PlacedRun> sorted;
  sorted.set_capacity(count + kRunsAhead);
  for (size_t i = 0, place = 0; i < runs.size(); place += length_at(i), i += columns) {
    sorted[ends[(runs[i] - lowest) >> shift]++] = {size_t(runs[i]), uint32_t(length_at(i)), uint32_t(place)};
  }

  Reader reader(*this, width);
  Buffer<char> buffer;
  const auto is_short = [&](const PlacedRun& run) { return run.length * width <= kWorthACall; };
  size_t begin = 0;
  for (const size_t end : ends) {
    const std::span region(sorted.data() + begin, end - begin);
    begin = end;
    size_t first = size(), last = 0, shorts = 0;
    for (const PlacedRun& run : region) {
      if (is_short(run)) first = std::min(first, run.start), last = std::max(last, run.start + run.length);
      shorts += is_short(run);
    }
    const size_t bytes = (last - first) * width;
    const bool whole = shorts > 1 && bytes <= std::min((shorts - 1) * kWorthACall, 4 * kRegionBytes);
    if (whole) {
      checkpoint();
      reader.read(first, last - first, buffer.room(bytes + 1));
    }
    for (const PlacedRun& run : region) {
      char* target = out.data() + run.place * width;
      if (whole && is_short(run)) {
        __builtin_prefetch(
            out.data() + std::min<const PlacedRun*>(&run + kRunsAhead, &region.back())->place * width, 1);
        std::memcpy(target, buffer.data() + (run.start - first) * width, run.length * width);
      } else {
        reader.read(run.start, run.length, target);
      }
    }
  }
}

}  // namespace bytemill
