// Files that are read as one array, in runs that lie anywhere in it.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace bytemill {

// Thrown with the number of a file that cannot be opened, or that ends too soon.
struct UnreadableFile {
  size_t number;
};

class FileArray {
 public:
  struct File {
    std::string path;  // If it is empty, every byte of the file's items is taken to be 1.
    size_t header;     // bytes before the first item
    size_t width;      // bytes in an item
    size_t items;
  };

  explicit FileArray(std::vector<File> files);
  size_t size() const { return starts_.back(); }

  // Copies the runs to `out`, end to end, as items of `width` bytes. Items of 2 and of 4 bytes are ids, and
  // either becomes the other. `runs` has rows of `columns` numbers, which begin with a start and a length.
  // With one column, each run is one item.
  void gather(std::span<const int64_t> runs, size_t columns, size_t width, std::span<char> out) const;

 private:
  class Reader;

  std::vector<File> files_;
  std::vector<size_t> starts_;  // of each file's items, and the end of the last
};

}  // namespace bytemill
