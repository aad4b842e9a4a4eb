#include "train/pairs.hpp"

#include <bit>

namespace bytemill {

Pairs::Pairs(size_t kept, uint64_t least_count, const std::vector<std::string>* spellings)
    : kept_(kept),
      mask_(std::bit_ceil(4 * kept) - 1),
      shift_(std::countl_zero(mask_)),
      least_count_(std::max<uint64_t>(1, least_count)),
      spellings_(spellings),
      pages_(Pages::scattered((mask_ + 1) * sizeof(Slot))),
      slots_(pages_.as<Slot>()) {
  heap_.reserve(2 * kept);
}

void Pairs::clear() {
  if (used_) std::fill_n(slots_, mask_ + 1, Slot{});
  used_ = 0;
  heap_.clear();
  floor_ = {};
}

void Pairs::insert(const Candidate& pair) {
  find(pair.left, pair.right) = {key(pair.left, pair.right), pair.count};
  heap_.push_back(pair);
  std::ranges::push_heap(heap_, order());
  if (++used_ == 2 * kept_) drop_the_worst();
}

void Pairs::drop_the_worst() {
  for (Candidate& pair : heap_) pair.count = find(pair.left, pair.right).count;
  std::erase_if(heap_, [&](const Candidate& pair) { return !worth_keeping(pair); });
  if (heap_.size() > kept_) {
    std::ranges::nth_element(heap_, heap_.begin() + kept_, [&](auto& a, auto& b) { return worse(b, a); });
    floor_ = heap_[kept_];
    heap_.resize(kept_);
  }
  std::fill_n(slots_, mask_ + 1, Slot{});
  for (const Candidate& pair : heap_) find(pair.left, pair.right) = {key(pair.left, pair.right), pair.count};
  used_ = heap_.size();
  std::ranges::make_heap(heap_, order());
}

std::optional<Candidate> Pairs::pop() {
  while (!heap_.empty()) {
    std::ranges::pop_heap(heap_, order());
    Candidate pair = heap_.back();
    heap_.pop_back();
    const uint64_t count_in_heap = std::exchange(pair.count, find(pair.left, pair.right).count);
    if (!worth_keeping(pair)) continue;
    if (pair.count == count_in_heap) return pair;
    heap_.push_back(pair);
    std::ranges::push_heap(heap_, order());
  }
  return std::nullopt;
}

}  // namespace bytemill
