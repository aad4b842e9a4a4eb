// The merges, under a perfect hash: a look-up is two reads and no branch.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "base/memory.hpp"
#include "tables/tokens.hpp"

namespace bytemill {

// Two ids and a rank share 64 bits. All are below this, which stands for no token and for no merge.
constexpr uint32_t kNoToken = (1 << 21) - 1;

struct MergeTable {
  // Loops take a copy, which the compiler keeps in registers.
  struct View {
    uint64_t multiplier;
    int bucket_shift, slot_shift;
    uint64_t slot_mask;
    // One for each bucket. Its upper half moves the bucket's pairs to free slots, and its lower half has a
    // bit for each of them, which spares most pairs that have no merge a read of the slots.
    const uint32_t* pilots;
    const uint64_t* slots;    // pair << 21 | rank
    const uint32_t* results;  // for each slot; none if every rank is its merge's result

    static uint64_t pair(uint32_t left, uint32_t right) { return uint64_t{left} << 21 | right; }

    // The only one that may hold the pair.
    uint32_t slot(uint64_t pair) const {
      const uint64_t hash = pair * multiplier;
      const uint32_t pilot = pilots[hash >> bucket_shift], home = hash >> slot_shift;
      return (home ^ pilot >> 16) & slot_mask & -(pilot >> home % 16 & 1);
    }

    // The XOR clears the pair if it is the right one, and leaves a number past all ranks if not.
    uint32_t rank_in(uint32_t slot, uint64_t pair) const {
      return std::min<uint64_t>(slots[slot] ^ pair << 21, kNoToken);
    }
    uint32_t rank(uint32_t left, uint32_t right) const {
      return rank_in(slot(pair(left, right)), pair(left, right));
    }

    uint32_t result(uint32_t rank, uint32_t left, uint32_t right) const {
      return results ? results[slot(pair(left, right))] : rank;
    }
  };

  // In order of rank, and no pair twice.
  explicit MergeTable(std::span<const vocabulary::Merge> merges);
  // From what `store` wrote. Finding the pilots takes ten times as long as copying the finished table.
  static MergeTable restore(std::string_view stored);
  size_t stored_size() const;
  void store(char* out) const;

  View view() const { return view_; }

 private:
  // A stored table is this, then the slots, the pilots, and the results if there are any.
  struct Header {
    uint64_t multiplier;
    uint32_t bits, has_results;
  };

  MergeTable() = default;
  size_t size() const { return view_.slot_mask + 1; }
  void set_hash(uint64_t multiplier, int bits);
  void allocate(bool with_results);
  bool find_pilots(std::span<const vocabulary::Merge> merges);

  View view_{};
  Pages slots_{0};
  std::vector<uint32_t> pilots_, results_;
};

}  // namespace bytemill
