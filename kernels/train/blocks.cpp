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

}  // namespace bytemill
