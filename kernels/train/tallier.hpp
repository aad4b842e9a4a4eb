// Counting the pieces of documents, in bounded memory.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>

#include "tables/recent.hpp"
#include "text/tiler.hpp"
#include "train/sorted.hpp"

namespace bytemill {

// One thread's tally. It counts short segments whole. Only when their table is full, or at the end, is each
// distinct one split into pieces, so the pattern runs once for many occurrences.
class Counter : Tiler {
 public:
  Counter(const Pipeline& pipeline, size_t most_bytes) : Tiler(pipeline), most_bytes_(most_bytes) {}

  void add(const Part& part);
  // Whether one more task could take its memory past `most_bytes`.
  bool full() const;
  // Whether the table of segments should grow or be emptied. `make_room` does that, also if it is nearly due.
  bool crowded() const;
  void make_room();
  // Ends the counting. Its tally is the sum of the two.
  std::array<Sorted, 2> sort();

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
  size_t most_segments() const;
  size_t most_slots() const { return std::bit_ceil(2 * most_segments()); }
  void add_pieces(std::string_view segment, uint64_t count);
  void add_piece(std::string_view piece, Key key, uint64_t count);
  void add_waiting();
  std::span<Counts::Slot> split_segments();
  void empty_segments();

  const size_t most_bytes_;
  Counts segments_, pieces_;
  std::vector<Waiting> waiting_;
  std::string waiting_bytes_;
  Recent<uint64_t> recent_;
  Misses misses_;
  Addition additions_[Tile::kSize];
};

// Any number of threads may add at once. Each borrows a counter, and waits if there is none.
class Tallier {
 public:
  Tallier(const Pipeline& pipeline, size_t counters, size_t most_bytes);
  Tallier(const Tallier&) = delete;

  // Counts from task `first` on. If a counter fills up, it stops and returns the task at which to go on.
  std::optional<size_t> add(const Documents& documents, size_t first, size_t threads);
  // Returns a tallier of the counters that have filled up, whose places new ones have taken.
  std::unique_ptr<Tallier> take_full();
  // Ends the counting. The tally then follows from `next_blocks`, until that gives none.
  void sort();
  std::vector<Block> next_blocks() { return take_blocks(sorted_, counters_.size()); }

 private:
  std::unique_ptr<Counter> borrow();
  void give_back(std::unique_ptr<Counter> counter);

  const Pipeline& pipeline_;
  const size_t bytes_of_counter_;
  std::mutex mutex_;  // guards the next four
  std::condition_variable given_back_;
  size_t unmade_;                                          // counters are made when they are first needed
  std::vector<std::unique_ptr<Counter>> counters_, full_;  // those that are not borrowed
  std::vector<Sorted> sorted_;
};

}  // namespace bytemill
