// What BPE asks of its tables: the merge of a pair, where no merge crosses, and which may be made early.
#pragma once

#include <cstdint>

namespace bytemill {

// Two ids and a rank share 64 bits. All are below this, which stands for no token and for no merge.
constexpr uint32_t kNoToken = (1 << 21) - 1;

// The merges, under a perfect hash: a look-up is two reads and no branch. tables/merge_table.hpp makes it.
struct MergeView {
  // A stored table is this, then the slots, the pilots, and the results if there are any.
  struct Header {
    uint64_t multiplier;
    uint32_t bits, has_results;
  };

  uint64_t multiplier;
  int bucket_shift, slot_shift;
  uint64_t slot_mask;
  // One for each bucket. Its upper half moves the bucket's pairs to free slots, and its lower half has a
  // bit for each of them, which spares most pairs that have no merge a read of the slots.
  const uint32_t* pilots;
  const uint64_t* slots;    // pair << 21 | rank
  const uint32_t* results;  // for each slot; none if every rank is its merge's result

  // For 2^bits slots and a quarter as many buckets. It has no arrays yet.
  static MergeView with_hash(uint64_t multiplier, int bits) {
    return {multiplier, 64 - (bits - 2), 64 - (bits - 2) - bits, (uint64_t{1} << bits) - 1, {}, {}, {}};
  }

  // Over a stored table, where it lies.
  static MergeView over(const Header* stored) {
    MergeView view = with_hash(stored->multiplier, stored->bits);
    view.slots = reinterpret_cast<const uint64_t*>(stored + 1);
    view.pilots = reinterpret_cast<const uint32_t*>(view.slots + view.slot_mask + 1);
    view.results = stored->has_results ? view.pilots + (view.slot_mask + 1) / 4 : nullptr;
    return view;
  }

  static uint64_t pair(uint32_t left, uint32_t right) { return uint64_t{left} << 21 | right; }

  // The only one that may hold the pair.
  uint32_t slot(uint64_t pair) const {
    const uint64_t hash = pair * multiplier;
    const uint32_t pilot = pilots[hash >> bucket_shift], home = hash >> slot_shift;
    return (home ^ pilot >> 16) & slot_mask & -(pilot >> home % 16 & 1);
  }

  // The XOR clears the pair if it is the right one, and leaves a number past all ranks if not.
  uint32_t rank_in(uint32_t slot, uint64_t pair) const {
    const uint64_t rank = slots[slot] ^ pair << 21, none = kNoToken;
    return none < rank ? none : rank;
  }
  uint32_t rank(uint32_t left, uint32_t right) const {
    return rank_in(slot(pair(left, right)), pair(left, right));
  }

  uint32_t result(uint32_t rank, uint32_t left, uint32_t right) const {
    return results ? results[slot(pair(left, right))] : rank;
  }
};

// Whether some merge joins a token that ends in the byte `left` to one that starts with `right`.
inline bool are_joined(const uint8_t* joins, uint32_t left, uint32_t right) {
  const uint32_t pair = 256 * left + right;
  return joins[pair / 8] >> pair % 8 & 1;
}

// Whether a character of three bytes is sure to become the token in its entry, between these two bytes.
// models/head_start.hpp describes the tables.
inline bool starts_whole(uint64_t entry, const uint64_t* neighbour_kinds, uint32_t before, uint32_t after) {
  return !(entry & (neighbour_kinds[before] | neighbour_kinds[256 + after]));
}

}  // namespace bytemill
