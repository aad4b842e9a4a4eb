#include "vocabulary/reachable.hpp"

#include <algorithm>
#include <bit>

#include "base/parallel.hpp"
#include "base/random.hpp"
#include "base/utf8.hpp"
#include "simd/loops.hpp"
#include "tables/words.hpp"

namespace bytemill::vocabulary {
namespace {

Char unit_at(std::string_view token, size_t at, bool byte_level) {
  return byte_level ? Char{bytes_of(token)[at], 1} : peek_char(token, at);
}

// For each byte or character, its token if some merge uses that, and else kNoToken.
std::vector<uint32_t> merging_units(Tokens tokens, std::span<const Merge> merges, bool byte_level) {
  std::vector<uint8_t> used(tokens.size());
  for (const Merge& merge : merges) used[merge.left] = used[merge.right] = 1;
  std::vector<uint32_t> units(byte_level ? 256 : 0x110000, kNoToken);
  for (uint32_t id = 0; id < tokens.size(); ++id) {
    if (tokens.length(id) > (byte_level ? 1 : 4) || tokens.length(id) == 0 || !used[id]) continue;
    const Char unit = unit_at(tokens[id], 0, byte_level);
    if (unit.size == tokens.length(id)) units[unit.code] = id;
  }
  return units;
}

// How each token is made, for a model in which every token ranks after its two parts. Training gives those.
//
// Both sides of a merge then grow in order of rank, so it is known which tokens meet at their seam, and until
// when. For "ab" + "cd", where "ab" has rank 5 and "cd" rank 8, those are (b, c) until 5 and (ab, c) until 8.
// The merge is reached unless one of these pairs merges first. That takes a few look-ups, and no text.
class Ancestry {
 public:
  Ancestry(Tokens tokens, std::span<const uint32_t> units)
      : bits_(std::bit_width(2 * size_t{tokens.size()} + 16)),
        origin_pages_(Pages::scattered(tokens.size() * sizeof(Origin))),
        slot_pages_(Pages::scattered(sizeof(uint32_t) << bits_)),
        filter_((size_t{4} << bits_) / 64) {
    for (uint32_t id = 0; id < tokens.size(); ++id) origins_[id] = {0, 0, kNone, tokens.length(id)};
    for (const uint32_t id : units) {
      if (id != kNoToken) origins_[id].time = 0;
    }
  }

  // Appends the reachable merges. Returns false if the model is not of that kind.
  bool find(std::span<const Merge> merges, std::vector<Merge>& reached) {
    uint32_t time = 0;
    for (size_t row = 0; row < merges.size(); ++row) {
      if (row % (1 << 12) == 0) checkpoint();
      const Merge &merge = merges[row], &soon = merges[std::min(row + 8, merges.size() - 1)];
      __builtin_prefetch(&origins_[soon.left]);
      __builtin_prefetch(&origins_[soon.right]);
      time += row == 0 || merge.rank != merges[row - 1].rank;
      if (!is_open(merge, time) || !seam_holds(merge.left, merge.right)) continue;
      if (origins_[merge.left].length + origins_[merge.right].length != origins_[merge.result].length) {
        return false;
      }
      add(merge, time);
      reached.push_back(merge);
    }
    // The shortest token that ranks before one of its parts would show here, since those parts were found.
    return std::ranges::none_of(merges, [&](const Merge& merge) {
      return is_open(merge, kNone) && seam_holds(merge.left, merge.right);
    });
  }

 private:
  struct Origin {
    uint32_t left, right;
    uint32_t time;  // rises with the rank; 0 for a unit, and kNone for a token that is not made
    uint32_t length;
  };

  // Whether both sides were made before `time`, and the result not at all.
  bool is_open(const Merge& merge, uint32_t time) const {
    return origins_[merge.result].time == kNone &&
           std::max(origins_[merge.left].time, origins_[merge.right].time) < time;
  }

  // Undoes the merges at the seam, the latest first. Of equal ranks, the leftmost merges first.
  bool seam_holds(uint32_t left, uint32_t right) const {
    for (;;) {
      const Origin &on_left = origins_[left], &on_right = origins_[right];
      const uint32_t latest = std::max(on_left.time, on_right.time);
      if (latest == 0) return true;
      const bool right_is_later = on_right.time == latest;
      left = right_is_later ? left : on_left.right;
      right = right_is_later ? on_right.left : right;
      if (time_of(left, right) < latest + right_is_later) return false;
    }
  }

  // The place of a pair's bit in the filter. A quarter of that is its first slot.
  size_t place_of(uint32_t left, uint32_t right) const {
    return MergeTable::View::pair(left, right) * multiplier_ * 0x9E3779B97F4A7C15 >> (62 - bits_);
  }
  size_t next(size_t slot) const { return (slot + 1) & ((size_t{1} << bits_) - 1); }

  uint32_t time_of(uint32_t left, uint32_t right) const {
    const size_t place = place_of(left, right);
    if (!(filter_[place / 64] >> place % 64 & 1)) return kNone;
    for (size_t slot = place / 4; slots_[slot]; slot = next(slot)) {
      const Origin& origin = origins_[slots_[slot] - 1];
      if (origin.left == left && origin.right == right) return origin.time;
    }
    return kNone;
  }

  void add(const Merge& merge, uint32_t time) {
    origins_[merge.result] = {merge.left, merge.right, time, origins_[merge.result].length};
    const size_t place = place_of(merge.left, merge.right);
    filter_[place / 64] |= uint64_t{1} << place % 64;
    size_t slot = place / 4;
    while (slots_[slot]) slot = next(slot);
    slots_[slot] = merge.result + 1;
  }

  const int bits_;
  const uint64_t multiplier_ = random_seed() | 1;
  const Pages origin_pages_, slot_pages_;
  Origin* const origins_ = origin_pages_.as<Origin>();
  uint32_t* const slots_ = slot_pages_.as<uint32_t>();  // open addressing: a pair's result plus 1, or 0
  std::vector<uint64_t> filter_;                        // spares most pairs a read of the slots
};

// Merges each token's own text, and notes the right side of the merge that leaves the token itself.
std::vector<uint32_t> last_right_sides(Tokens tokens, std::span<const Merge> merges,
                                       std::span<const uint32_t> units, bool byte_level, size_t threads) {
  const MergeTable table(merges);
  std::vector<uint32_t> rights(tokens.size(), kNoToken);
  constexpr uint32_t kTask = 512;  // tokens
  parallel_for((tokens.size() + kTask - 1) / kTask, threads, [&](size_t task, size_t) {
    Words words;
    uint32_t first = task * kTask;
    for (uint32_t id = first; id < std::min<size_t>(first + kTask, tokens.size()); ++id) {
      for (size_t at = 0; at < tokens.length(id);) {
        const Char unit = unit_at(tokens[id], at, byte_level);
        words.symbols.push(unit.size ? units[unit.code] : kNoToken);
        at += std::max(1u, unit.size);
      }
      words.close(table);
    }
    loops().merge(table, words);
    for (const Word& word : words.words) {
      if (word.count == 1 && words.symbols[word.start + 1] == first) rights[first] = word.last_right;
      ++first;
    }
  });
  return rights;
}

}  // namespace

std::vector<Merge> reachable_merges(Tokens tokens, std::span<const Merge> merges, bool byte_level,
                                    size_t threads) {
  const std::vector<uint32_t> units = merging_units(tokens, merges, byte_level);
  std::vector<Merge> reached;
  reached.reserve(std::min<size_t>(merges.size(), tokens.size()));
  prefer_huge_pages(reached.data(), reached.capacity() * sizeof(Merge));
  if (tokens.size() < kNoToken && Ancestry(tokens, units).find(merges, reached)) return reached;

  reached.clear();
  const std::vector<uint32_t> rights = last_right_sides(tokens, merges, units, byte_level, threads);
  for (const Merge& merge : merges) {
    if (rights[merge.result] == merge.right) reached.push_back(merge);
  }
  return reached;
}

}  // namespace bytemill::vocabulary
