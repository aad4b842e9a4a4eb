#include "train/blocks.hpp"

#include "base/utf8.hpp"

namespace bytemill {

Block combine(std::span<BlockView> views) {
  const auto later = [](const BlockView* a, const BlockView* b) { return a->front() > b->front(); };
  std::vector<BlockView*> heap;
  for (BlockView& view : views) heap.push_back(&view);
  std::ranges::make_heap(heap, later);
  Block block;
  while (heap.size() == views.size() && !block.full()) {
    const std::string_view piece = heap[0]->front();
    uint64_t total = 0;
    do {
      std::ranges::pop_heap(heap, later);
      BlockView& view = *heap.back();
      if (__builtin_add_overflow(total, *view.counts, &total)) throw LimitError("a count is past 64 bits");
      ++view.offsets;
      ++view.counts;
      if (--view.size == 0) {
        heap.pop_back();
      } else if (view.front() <= piece) {
        throw LimitError("a tally's pieces are not in the order of their bytes");
      } else {
        std::ranges::push_heap(heap, later);
      }
    } while (!heap.empty() && heap[0]->front() == piece);
    block.add(piece, total);
  }
  return block;
}

void Census::add(const BlockView& block) {
  for (size_t i = 0; i < block.size; ++i) {
    const uint64_t count = block.counts[i];
    Row& row = count < small_.size() ? small_[count] : large_[count];
    ++row.pieces;
    row.size += block.offsets[i + 1] - block.offsets[i];
  }
}

std::vector<std::array<uint64_t, 3>> Census::rows() const {
  std::vector<std::array<uint64_t, 3>> rows;
  for (uint64_t count = 0; count < small_.size(); ++count) {
    if (small_[count].pieces) rows.push_back({count, small_[count].pieces, small_[count].size});
  }
  for (const auto& [count, row] : large_) rows.push_back({count, row.pieces, row.size});
  return rows;
}

}  // namespace bytemill
