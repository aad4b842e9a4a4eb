// The tokens on one side of a token, and how often each is there.
#pragma once

#include <vector>

#include "base/memory.hpp"

namespace bytemill {

constexpr uint64_t kUnlisted = UINT64_MAX;  // marks a pair whose positions are not recorded

struct Neighbour {
  uint64_t count;
  uint64_t size;  // how many positions; while their list is written, the index for the next one, or kUnlisted
};

struct Side {
  std::vector<Neighbour> by_id;
  Ids seen;

  explicit Side(size_t ids) : by_id(ids) { seen.room(ids + 1); }

  void add(uint32_t id, uint64_t count) {
    Neighbour& neighbour = by_id[id];
    seen[seen.size] = id;
    seen.size += neighbour.size++ == 0;
    neighbour.count += count;
  }

  // Adds what another thread found further on in the text. Each of its sizes becomes the number of positions
  // that come before its own in that neighbour's list.
  void absorb(Side& later) {
    for (const uint32_t id : later.seen) {
      Neighbour &total = by_id[id], &part = later.by_id[id];
      seen[seen.size] = id;
      seen.size += total.size == 0;
      total.count += part.count;
      part.size = std::exchange(total.size, total.size + part.size);
    }
  }

  // Once the lists have their starts here, tells a side that was absorbed where its positions go.
  void direct(Side& later) const {
    for (const uint32_t id : later.seen) {
      uint64_t& next = later.by_id[id].size;
      next = by_id[id].size == kUnlisted ? kUnlisted : by_id[id].size + next;
    }
  }

  // Appends a position to a neighbour's list. That of an unlisted pair goes to `sink`, which saves a branch.
  void list(uint32_t id, uint32_t position, uint32_t* positions, size_t sink) {
    uint64_t& next = by_id[id].size;
    const bool wanted = next != kUnlisted;
    positions[wanted ? next : sink] = position;
    next += wanted;
  }

  void clear() {
    for (const uint32_t id : seen) by_id[id] = {};
    seen.size = 0;
  }
};

}  // namespace bytemill
