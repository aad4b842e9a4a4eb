// Pieces in the order of their bytes, with their counts: the form in which tallies are stored and added.
#pragma once

#include <array>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/memory.hpp"

namespace bytemill {

struct Block {
  static constexpr size_t kSize = 1 << 19, kBytesPerPiece = 16;  // the second for its offset and count

  Buffer<char> data;
  Buffer<int64_t> offsets;
  Buffer<uint64_t> counts;

  Block() { offsets.push(0); }
  bool full() const { return data.size + kBytesPerPiece * counts.size >= kSize; }
  void add(std::string_view piece, uint64_t count) {
    data.append(piece.data(), piece.size());
    offsets.push(data.size);
    counts.push(count);
  }
};

// What is left of one block of a longer stream.
struct BlockView {
  const char* data;
  const int64_t* offsets;
  const uint64_t* counts;
  size_t size;

  std::string_view front() const { return {data + offsets[0], size_t(offsets[1] - offsets[0])}; }
};

// Takes pieces off the views, none of which is empty, and adds up the equal ones. It stops when a view runs
// out, since the next block of that stream may come first.
Block combine(std::span<BlockView> views);

// For each count, how many pieces have it, and their size.
class Census {
 public:
  void add(const BlockView& block);
  std::vector<std::array<uint64_t, 3>> rows() const;  // of count, pieces and size

 private:
  struct Row {
    uint64_t pieces, size;
  };
  std::array<Row, 1024> small_{};  // nearly all counts
  std::unordered_map<uint64_t, Row> large_;
};

}  // namespace bytemill
