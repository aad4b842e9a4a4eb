#include "tables/words.hpp"

#include <bit>

#include "base/parallel.hpp"
#include "base/utf8.hpp"

namespace bytemill {
namespace {

// The least of many ranks, as they change. Node i holds the lesser of nodes 2i and 2i + 1.
class Tournament {
 public:
  explicit Tournament(size_t size) : leaves_(std::bit_ceil(size)), nodes_(2 * leaves_, kNoToken) {}

  uint32_t least() const { return nodes_[1]; }

  size_t leftmost() const {
    size_t node = 1;
    while (node < leaves_) node = 2 * node + (nodes_[2 * node] != nodes_[1]);
    return node - leaves_;
  }

  void set(size_t position, uint32_t rank) {
    for (size_t node = leaves_ + position; node > 0 && nodes_[node] != rank; node /= 2) {
      nodes_[node] = rank;
      rank = std::min(rank, nodes_[node ^ 1]);
    }
  }

 private:
  size_t leaves_;
  std::vector<uint32_t> nodes_;
};

}  // namespace

void Words::clear() {
  symbols.size = open_ = 0;
  symbols.push(kNoToken);
  words.size = 0;
  for (auto& list : by_size) list.size = 0;
}

void Words::close(const MergeTable& table) {
  if (symbols.size > INT32_MAX) throw LimitError("a single piece is over the limit of 2 GiB");
  const uint32_t end = symbols.size;
  symbols.push(kNoToken);
  close_all(table, {&end, 1});
}

void Words::close_all(const MergeTable& table, std::span<const uint32_t> ends) {
  Word* const all = words.room(ends.size()) - words.size;
  for (Buffer<uint32_t>& list : by_size) list.room(ends.size());
  uint32_t start = open_, index = words.size;
  for (const uint32_t end : ends) {
    const uint32_t size = end - start - 1;
    all[index] = {start, size, size, 0, ~uint64_t{0} >> (kShort - size) % 64, kNoToken};
    if (size > kShort) [[unlikely]] {
      merge_long(table, all[index], size);
      checkpoint();
    } else {
      Buffer<uint32_t>& list = by_size[(size > 8) + (size > 16) + (size > 32)];
      *list.end() = index;
      list.size += size > 1;
    }
    start = end;
    ++index;
  }
  open_ = start;
  words.size = index;
}

void Words::merge_long(const MergeTable& merges, Word& word, size_t size) {
  const MergeTable::View table = merges.view();
  uint32_t* symbol = &symbols[word.start];
  Tournament ranks(size + 1);
  // How many positions each symbol covers, stored at the first and at the last of them.
  std::vector<uint32_t> widths(size + 2, 1);
  for (size_t at = 1; at < size; ++at) {
    ranks.set(at, table.rank(symbol[at], symbol[at + 1]));
    if (at % (1 << 18) == 0) checkpoint();
  }
  while (ranks.least() != kNoToken) {
    const size_t at = ranks.leftmost(), previous = at - widths[at - 1];
    const size_t right = at + widths[at], next = right + widths[right];
    symbol[at] = table.result(ranks.least(), symbol[at], word.last_right = symbol[right]);
    symbol[right] = kNoToken;
    widths[at] = widths[next - 1] = next - at;
    ranks.set(right, kNoToken);
    ranks.set(previous, table.rank(symbol[previous], symbol[at]));
    ranks.set(at, table.rank(symbol[at], symbol[next]));
    if (--word.count % (1 << 16) == 0) checkpoint();
  }
}

void Words::collect(Ids& ids) const {
  uint32_t* out = ids.room(symbols.size);
  for (const uint32_t symbol : symbols) {
    *out = symbol;
    out += symbol != kNoToken;
  }
  ids.set_end(out);
}

}  // namespace bytemill
