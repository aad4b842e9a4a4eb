// Counting the pieces of documents, in bounded memory.
#pragma once

#include <memory>

#include "tables/recent.hpp"
#include "text/tiler.hpp"
#include "train/blocks.hpp"
#include "train/counts.hpp"

namespace bytemill {

// One thread's tally. It counts short segments whole. Only when their table is full, or at the end, is each
// distinct one split into pieces, so the pattern runs once for many occurrences.
class Counter : Tiler {
 public:
  Counter(const Pipeline& pipeline, size_t most_bytes) : Tiler(pipeline), most_bytes_(most_bytes) {}

  void add(const Part& part);
  // Whether one more task could take its memory past `most_bytes`.
  bool full() const;
  // Ends the counting. The blocks then follow from `next_block`, and the last is empty.
  void sort();
  Block next_block();

 private:
  // A segment (Addition) or a piece (Waiting) that is held back while its slot is prefetched.
  struct Addition {
    Key key;
    uint64_t hash, count;
    size_t segment;  // in the tile, for the text of a long one
  };
  struct Waiting {
    Key key;
    uint64_t hash, count;
    size_t start, size;  // in `waiting_bytes_`
  };

  void take_tile() override;
  void take_oversized(std::string_view segment) override { add_pieces(segment, 1); }
  void add_pieces(std::string_view segment, uint64_t count);
  void add_waiting();
  void split_segments();

  const size_t most_bytes_;
  Counts segments_, pieces_;
  std::vector<Waiting> waiting_;
  std::string waiting_bytes_;
  std::span<const Counts::Slot> sorted_;
  Recent<uint64_t> recent_;
  Misses misses_;
  Addition additions_[Tile::kSize];
};

class Tallier {
 public:
  Tallier(const Pipeline& pipeline, size_t threads, size_t most_bytes);
  Tallier(const Tallier&) = delete;

  // Counts from task `first` on. If it fills up, it returns the task at which a new tallier should go on.
  std::optional<size_t> add(const Documents& documents, size_t first);
  void sort();

  std::vector<std::unique_ptr<Counter>> counters;

 private:
  const Pipeline& pipeline_;
};

}  // namespace bytemill
