#include "tables/merge_table.hpp"

#include <bit>
#include <numeric>
#include <random>

#include "base/parallel.hpp"
#include "base/utf8.hpp"

namespace bytemill {

using vocabulary::Merge;

MergeTable::MergeTable(std::span<const Merge> merges) {
  bool results_rise = true;
  for (size_t i = 0; i < merges.size(); ++i) {
    if (std::max({merges[i].left, merges[i].right, merges[i].result, uint32_t(i)}) >= kNoToken) {
      throw LimitError("the model is over the limit of 2,097,151 ids or merges");
    }
    if (i)
      results_rise &= (merges[i].rank <=> merges[i - 1].rank) == (merges[i].result <=> merges[i - 1].result);
  }

  std::mt19937_64 random;
  const int least_bits = std::bit_width(merges.size() + merges.size() / 4 + 15);
  for (int attempt = 0;; ++attempt) {
    if (attempt == 96) throw std::invalid_argument("a pair has two merges");
    view_ = View::with_hash(random() | 1, least_bits + attempt / 32);
    if (find_pilots(merges)) break;
    checkpoint();
  }

  allocate(!results_rise);
  uint64_t* slots = slots_.as<uint64_t>();
  std::fill_n(slots, size(), ~uint64_t{0});
  for (uint32_t i = 0, rank = 0; i < merges.size(); ++i) {
    if (merges[i].rank != merges[rank].rank) rank = i;
    const uint64_t pair = View::pair(merges[i].left, merges[i].right);
    slots[view_.slot(pair)] = pair << 21 | (results_rise ? merges[i].result : rank);
    if (!results_rise) results_[view_.slot(pair)] = merges[i].result;
  }
}

void MergeTable::allocate(bool with_results) {
  slots_ = Pages::scattered(size() * sizeof(uint64_t));
  pilots_.resize(size() / 4);
  results_.resize(with_results ? size() : 0);
  view_.pilots = pilots_.data();
  view_.slots = slots_.as<uint64_t>();
  view_.results = with_results ? results_.data() : nullptr;
}

size_t MergeTable::stored_size() const {
  return sizeof(Header) + size() * sizeof(uint64_t) + (pilots_.size() + results_.size()) * sizeof(uint32_t);
}

void MergeTable::store(char* out) const {
  const auto put = [&](const auto* items, size_t count) {
    out = std::copy_n(reinterpret_cast<const char*>(items), count * sizeof *items, out);
  };
  const Header header{view_.multiplier, uint32_t(std::bit_width(view_.slot_mask)), !results_.empty()};
  put(&header, 1);
  put(view_.slots, size());
  put(pilots_.data(), pilots_.size());
  put(results_.data(), results_.size());
}

MergeTable MergeTable::restore(std::string_view stored) {
  const auto take = [&](auto* items, size_t count) {
    const size_t size = count * sizeof *items;
    if (size > stored.size()) throw std::invalid_argument("the merge table is cut short");
    std::copy_n(stored.data(), size, reinterpret_cast<char*>(items));
    stored.remove_prefix(size);
  };
  Header header;
  take(&header, 1);
  if (header.bits < 4 || header.bits > 24) throw std::invalid_argument("this is not a merge table");
  MergeTable table;
  table.view_ = View::with_hash(header.multiplier, header.bits);
  table.allocate(header.has_results);
  take(table.slots_.as<uint64_t>(), table.size());
  take(table.pilots_.data(), table.pilots_.size());
  take(table.results_.data(), table.results_.size());
  return table;
}

// Takes the fullest buckets first, while there is most room.
bool MergeTable::find_pilots(std::span<const Merge> merges) {
  const auto hash = [&](const Merge& merge) {
    return View::pair(merge.left, merge.right) * view_.multiplier;
  };
  const size_t buckets = size() / 4;
  std::vector<uint32_t> starts(buckets + 1), homes(merges.size());
  for (const Merge& merge : merges) ++starts[hash(merge) >> view_.bucket_shift];
  const uint32_t fullest = std::ranges::max(starts);
  if (fullest > 32) return false;
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  for (const Merge& merge : merges) {
    homes[--starts[hash(merge) >> view_.bucket_shift]] = hash(merge) >> view_.slot_shift & view_.slot_mask;
  }

  pilots_.assign(buckets, 0);
  std::vector<uint8_t> taken(size());
  for (uint32_t count = fullest; count > 0; --count) {
    for (size_t bucket = 0; bucket < buckets; ++bucket) {
      if (starts[bucket + 1] - starts[bucket] != count) continue;
      const std::span members(&homes[starts[bucket]], count);
      uint32_t pilot = 0;
      for (uint8_t clash = 1; clash; pilot += clash) {
        if (pilot == std::min<size_t>(size(), 1 << 16)) return false;
        clash = 0;
        for (const uint32_t home : members) clash |= taken[home ^ pilot];
      }
      for (const uint32_t home : members) {
        if (std::exchange(taken[home ^ pilot], 1)) return false;
        pilots_[bucket] |= pilot << 16 | 1 << home % 16;
      }
    }
  }
  return true;
}

}  // namespace bytemill
