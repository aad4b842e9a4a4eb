// The best pairs, and their counts as they fall.
//
// A pair's count never rises after the merge that makes the newer of its tokens. So only so many are kept,
// and the best that was ever let go is the floor. While some kept pair is above the floor, it is the best of
// all.
//
// Most kept pairs are far from the top, and many never get there. So they wait unsorted in bands of similar
// counts, and only the best band is a heap, which is small enough for the processor's cache.
#pragma once

#include <array>
#include <bit>
#include <optional>
#include <string>
#include <vector>

#include "base/memory.hpp"

namespace bytemill {

struct Candidate {
  uint64_t count;
  uint32_t left, right;
  uint64_t start, size;  // of its positions
};

// Which of two equally common pairs wins. Where `by` does not tell them apart, the smallest ids do.
struct Ties {
  enum By { kIds, kGreatestBytes, kFewestSymbols } by;  // kFewestSymbols goes on to the smallest bytes
  const std::vector<std::string>& spellings;
  const std::vector<uint32_t>& widths;

  // Is negative if `a` loses, and positive if it wins.
  int compare(const Candidate& a, const Candidate& b) const;
};

class Pairs {
 public:
  Pairs(size_t kept, uint64_t least_count, Ties ties);

  void clear();
  bool worth_keeping(const Candidate& pair) const {
    return pair.count >= least_count_ && worse(floor_, pair);
  }
  void insert(const Candidate& pair);
  void prefetch(uint32_t left, uint32_t right) const { __builtin_prefetch(slots_ + home(key(left, right))); }
  void subtract(uint32_t left, uint32_t right, uint64_t count) {
    if (Slot& slot = find(left, right); slot.key) slot.count -= count;
  }
  void remove(uint32_t left, uint32_t right) { find(left, right).count = 0; }

  // Removes the best pair. If there is none but `incomplete`, the pairs must be counted afresh.
  std::optional<Candidate> pop();
  bool incomplete() const { return floor_.count > 0; }

 private:
  struct Slot {
    uint64_t key, count;
  };

  static uint64_t key(uint32_t left, uint32_t right) { return (uint64_t{left} << 32 | right) + 1; }
  size_t home(uint64_t key) const { return key * 0x9E3779B97F4A7C15 >> shift_; }

  Slot& find(uint32_t left, uint32_t right) const {
    const uint64_t wanted = key(left, right);
    size_t index = home(wanted);
    while (slots_[index].key && slots_[index].key != wanted) index = (index + 1) & mask_;
    return slots_[index];
  }

  bool worse(const Candidate& a, const Candidate& b) const {
    if (a.count != b.count) return a.count < b.count;
    if (const int order = ties_.by == Ties::kIds ? 0 : ties_.compare(a, b)) return order < 0;
    return key(a.left, a.right) > key(b.left, b.right);
  }
  auto order() const {
    return [this](const Candidate& a, const Candidate& b) { return worse(a, b); };
  }
  // Four bands for each doubling of the count.
  static size_t band(uint64_t count) {
    const int shift = std::max(0, int(std::bit_width(count)) - 3);
    return 4 * shift + (count >> shift);
  }
  void place(const Candidate& pair);
  void refresh(std::vector<Candidate>& pairs) const;
  void drop_the_worst();

  const size_t kept_, mask_;
  const int shift_;
  const uint64_t least_count_;
  const Ties ties_;
  Pages pages_;
  Slot* slots_;
  size_t used_ = 0;
  // The counts in these may be too high. The heap has the bands from `heap_band_` up.
  std::vector<Candidate> heap_;
  std::array<std::vector<Candidate>, 256> bands_;
  size_t heap_band_ = bands_.size();
  Candidate floor_{};
};

}  // namespace bytemill
