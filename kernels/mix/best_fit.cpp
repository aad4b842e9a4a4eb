#include "mix/best_fit.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <stdexcept>
#include <vector>

namespace bytemill {
namespace {

// The rows that are not full: a stack for each amount of room, and two levels of bits to find the next one.
class OpenRows {
 public:
  OpenRows(size_t length, size_t most_rows)
      : tops_(length + 1), below_(most_rows), rooms_(length / 64 + 1), words_(length / 4096 + 1) {}

  // The least room of at least `size` that some row has, or 0.
  size_t least_room(size_t size) const {
    if (const uint64_t bits = rooms_[size / 64] >> size % 64) return size + std::countr_zero(bits);
    for (size_t word = size / 64 + 1; word / 64 < words_.size(); word = (word | 63) + 1) {
      if (const uint64_t bits = words_[word / 64] >> word % 64) {
        word += std::countr_zero(bits);
        return word * 64 + std::countr_zero(rooms_[word]);
      }
    }
    return 0;
  }

  void push(size_t room, uint32_t row) {
    below_[row] = tops_[room];
    tops_[room] = row + 1;
    rooms_[room / 64] |= uint64_t{1} << room % 64;
    words_[room / 4096] |= uint64_t{1} << room / 64 % 64;
  }

  uint32_t pop(size_t room) {
    const uint32_t row = tops_[room] - 1;
    tops_[room] = below_[row];
    if (!tops_[room]) rooms_[room / 64] &= ~(uint64_t{1} << room % 64);
    if (!rooms_[room / 64]) words_[room / 4096] &= ~(uint64_t{1} << room / 64 % 64);
    return row;
  }

 private:
  std::vector<uint32_t> tops_, below_;  // a row's number plus one, or 0 for none
  std::vector<uint64_t> rooms_, words_;
};

}  // namespace

size_t best_fit(std::span<const int64_t> sizes, size_t length, int64_t* order, int64_t* row_sizes) {
  if (sizes.size() >> 32 || std::ranges::any_of(sizes, [&](size_t size) { return size - 1 >= length; })) {
    throw std::invalid_argument("there are too many examples, or one fits no row");
  }
  std::vector<uint32_t> places(length), longest_first(sizes.size()), rows(sizes.size());
  for (const size_t size : sizes) ++places[length - size];
  std::exclusive_scan(places.begin(), places.end(), places.begin(), uint32_t{0});
  for (size_t i = 0; i < sizes.size(); ++i) longest_first[places[length - sizes[i]]++] = i;

  OpenRows open(length, sizes.size());
  size_t count = 0;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const size_t size = sizes[longest_first[i]], found = open.least_room(size), room = found ? found : length;
    if (!found) row_sizes[count] = 0;
    rows[i] = found ? open.pop(found) : count++;
    ++row_sizes[rows[i]];
    if (room > size) open.push(room - size, rows[i]);
  }

  places.resize(count);
  std::exclusive_scan(row_sizes, row_sizes + count, places.begin(), int64_t{0});
  for (size_t i = 0; i < sizes.size(); ++i) order[places[rows[i]]++] = longest_first[i];
  return count;
}

}  // namespace bytemill
