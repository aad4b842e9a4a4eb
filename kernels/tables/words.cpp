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
