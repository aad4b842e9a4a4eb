#include "train/sorted.hpp"

#include "base/parallel.hpp"

namespace bytemill {
namespace {

bool starts_later(const Sorted& a, const Sorted& b) {
  return Counts::sorted_before(*b.table, b.slots[0], *a.table, a.slots[0]);
}

// Takes from every tally the pieces before one limit, which is such that none gives more than its part of a
// block. The tallies are not empty, and those that become so are removed.
std::vector<Sorted> take_range(std::vector<Sorted>& tallies) {
  Sorted limit{};
  for (const auto& [table, slots] : tallies) {
    size_t count = 0;
    for (size_t bytes = 0; count < slots.size() && bytes <= Block::kSize / tallies.size(); ++count) {
      bytes += Block::kBytesPerPiece + Counts::most_sorted_size(slots[count]);
    }
    const Sorted rest{table, slots.subspan(count)};
    if (!rest.slots.empty() && (!limit.table || starts_later(limit, rest))) limit = rest;
  }
  std::vector<Sorted> range;
  for (Sorted& tally : tallies) {
    const auto end = std::partition_point(tally.slots.begin(), tally.slots.end(), [&](const auto& slot) {
      return !limit.table || starts_later(limit, {tally.table, {&slot, 1}});
    });
    if (end != tally.slots.begin()) range.push_back({tally.table, {tally.slots.begin(), end}});
    tally.slots = {end, tally.slots.end()};
  }
  std::erase_if(tallies, [](const Sorted& tally) { return tally.slots.empty(); });
  return range;
}

// Restores a heap, with the first piece at its top, in which only the tally at `at` may be too high.
void sink(std::vector<Sorted>& heap, size_t at) {
  for (size_t child = 2 * at + 1; child < heap.size(); child = 2 * at + 1) {
    child += child + 1 < heap.size() && starts_later(heap[child], heap[child + 1]);
    if (!starts_later(heap[at], heap[child])) return;
    std::swap(heap[at], heap[child]);
    at = child;
  }
}

Block sum_of(std::vector<Sorted> heap) {
  for (size_t at = heap.size() / 2; at > 0; --at) sink(heap, at - 1);
  Block block;
  for (Sorted previous{}; !heap.empty(); sink(heap, 0)) {
    Sorted& top = heap[0];
    if (top.slots.size() > 16) top.table->prefetch_sorted(top.slots[16]);
    if (!previous.table || starts_later(top, previous)) {
      Key scratch;
      block.add(top.table->sorted_text(top.slots[0], scratch), 0);
    }
    block.counts.end()[-1] += top.slots[0].count;
    previous = top;
    top.slots = top.slots.subspan(1);
    if (top.slots.empty()) {
      top = heap.back();
      heap.pop_back();
    }
  }
  return block;
}

}  // namespace

std::vector<Block> take_blocks(std::vector<Sorted>& tallies, size_t threads) {
  std::erase_if(tallies, [](const Sorted& tally) { return tally.slots.empty(); });
  std::vector<std::vector<Sorted>> ranges;
  while (ranges.size() < threads && !tallies.empty()) ranges.push_back(take_range(tallies));
  std::vector<Block> blocks(ranges.size());
  parallel_for(ranges.size(), threads, [&](size_t index, size_t) { blocks[index] = sum_of(ranges[index]); });
  return blocks;
}

}  // namespace bytemill
