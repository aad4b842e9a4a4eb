// The threads' tallies once they are sorted, and their sum.
#pragma once

#include "train/blocks.hpp"
#include "train/counts.hpp"

namespace bytemill {

// Some of the slots that `table->sort` gave.
struct Sorted {
  const Counts* table;
  std::span<const Counts::Slot> slots;
};

// Takes the first pieces off the tallies, and adds up the equal ones. Each thread makes one block, of a range
// of pieces of its own. There are no blocks once the tallies are empty.
std::vector<Block> take_blocks(std::vector<Sorted>& tallies, size_t threads);

}  // namespace bytemill
