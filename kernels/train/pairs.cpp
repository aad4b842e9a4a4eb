#include "train/pairs.hpp"

namespace bytemill {

int Ties::compare(const Candidate& a, const Candidate& b) const {
  if (by == kGreatestBytes) {
    return a.left != b.left ? spellings[a.left].compare(spellings[b.left])
                            : spellings[a.right].compare(spellings[b.right]);
  }
  const uint32_t width = widths[a.left] + widths[a.right], other_width = widths[b.left] + widths[b.right];
  if (width != other_width) return width < other_width ? 1 : -1;
  // This compares the pairs' whole spellings, without joining their sides.
  std::string_view ours = spellings[a.left], theirs = spellings[b.left];
  std::string_view our_rest = spellings[a.right], their_rest = spellings[b.right];
  for (;;) {
    if (ours.empty()) ours = std::exchange(our_rest, {});
    if (theirs.empty()) theirs = std::exchange(their_rest, {});
    if (ours.empty() || theirs.empty()) return ours.empty() - theirs.empty();
    if (ours[0] != theirs[0]) return uint8_t(theirs[0]) - uint8_t(ours[0]);
    ours.remove_prefix(1);
    theirs.remove_prefix(1);
  }
}

Pairs::Pairs(size_t kept, uint64_t least_count, Ties ties)
    : kept_(kept),
      mask_(std::bit_ceil(4 * kept) - 1),
      shift_(std::countl_zero(mask_)),
      least_count_(std::max<uint64_t>(1, least_count)),
      ties_(ties),
      pages_(Pages::scattered((mask_ + 1) * sizeof(Slot))),
      slots_(pages_.as<Slot>()) {}

void Pairs::clear() {
  if (used_) std::fill_n(slots_, mask_ + 1, Slot{});
  used_ = 0;
  heap_.clear();
  bands_ = {};
  heap_band_ = bands_.size();
  floor_ = {};
}

void Pairs::insert(const Candidate& pair) {
  find(pair.left, pair.right) = {key(pair.left, pair.right), pair.count};
  place(pair);
  if (++used_ == 2 * kept_) drop_the_worst();
}

void Pairs::place(const Candidate& pair) {
  if (band(pair.count) < heap_band_) return bands_[band(pair.count)].push_back(pair);
  heap_.push_back(pair);
  std::ranges::push_heap(heap_, order());
}

// Gives the pairs their true counts, and removes those that have fallen too far.
void Pairs::refresh(std::vector<Candidate>& pairs) const {
  for (size_t i = 0; i < pairs.size(); ++i) {
    const Candidate& coming = pairs[std::min(i + 16, pairs.size() - 1)];
    prefetch(coming.left, coming.right);
    pairs[i].count = find(pairs[i].left, pairs[i].right).count;
  }
  std::erase_if(pairs, [&](const Candidate& pair) { return !worth_keeping(pair); });
}

void Pairs::drop_the_worst() {
  std::vector<Candidate> all = std::exchange(heap_, {});
  all.reserve(used_);
  for (std::vector<Candidate>& pairs : bands_) {
    all.insert(all.end(), pairs.begin(), pairs.end());
    pairs = std::vector<Candidate>();
  }
  refresh(all);
  if (all.size() > kept_) {
    std::ranges::nth_element(all, all.begin() + kept_, [&](auto& a, auto& b) { return worse(b, a); });
    floor_ = all[kept_];
    all.resize(kept_);
  }
  std::fill_n(slots_, mask_ + 1, Slot{});
  for (const Candidate& pair : all) {
    find(pair.left, pair.right) = {key(pair.left, pair.right), pair.count};
    place(pair);
  }
  used_ = all.size();
}

std::optional<Candidate> Pairs::pop() {
  for (;;) {
    while (heap_.empty()) {
      if (heap_band_ == 0) return std::nullopt;
      std::vector<Candidate> next = std::exchange(bands_[--heap_band_], {});
      refresh(next);
      for (const Candidate& pair : next) place(pair);
    }
    std::ranges::pop_heap(heap_, order());
    Candidate pair = heap_.back();
    heap_.pop_back();
    const uint64_t count_in_heap = std::exchange(pair.count, find(pair.left, pair.right).count);
    if (!worth_keeping(pair)) continue;
    if (pair.count == count_in_heap) return pair;
    place(pair);
  }
}

}  // namespace bytemill
