#include "train/merger.hpp"

#include <numeric>

#include "base/parallel.hpp"
#include "base/utf8.hpp"

namespace bytemill {
namespace {

constexpr uint64_t kUnlisted = UINT64_MAX;       // marks a pair whose positions are not recorded
constexpr size_t kStepsBetweenChecks = 1 << 20;  // for Ctrl-C

Pages uint32_pages(size_t count) { return Pages::scattered(count * sizeof(uint32_t)); }

}  // namespace

Merger::Merger(MergeRules rules)
    : rules_(std::move(rules)),
      gap_(rules_.spellings.size() + rules_.merges),
      widths_(gap_ + 1, 1),
      lengths_(gap_ + 1, rules_.longest),
      cell_pages_(uint32_pages(rules_.cells + 2)),
      position_pages_(uint32_pages(rules_.positions + 64)),
      scratch_pages_(uint32_pages(rules_.cells + 2)),
      cells_(cell_pages_.as<uint32_t>()),
      positions_(position_pages_.as<uint32_t>()),
      scratch_(scratch_pages_.as<uint32_t>()),
      pairs_(rules_.kept_pairs, rules_.least_count, rules_.ties_by_bytes ? &rules_.spellings : nullptr) {
  if (gap_ > kIdMask || rules_.cells >= UINT32_MAX - 2 || rules_.positions < rules_.cells) {
    throw std::invalid_argument("the sizes do not fit the merger");
  }
  for (size_t id = 0; id < rules_.spellings.size(); ++id) {
    if (!rules_.spellings[id].empty()) lengths_[id] = rules_.spellings[id].size();
  }
  for (Side* side : {&lefts_, &rights_}) {
    side->by_id.resize(gap_ + 1);
    side->seen.room(gap_ + 2);
  }
  for (const std::string& spelling : rules_.forbidden)
    forbidden_lengths_ |= uint64_t{1} << spelling.size() % 64;
  cells_[0] = gap_;
}

void Merger::add(std::span<const uint32_t> symbols, uint64_t count) {
  if (symbols.size() < 2) return;
  if (cell_count_ + symbols.size() > rules_.cells)
    throw std::invalid_argument("more symbols than were announced");
  uint64_t pairs;
  if (__builtin_mul_overflow(count, symbols.size(), &pairs) ||
      __builtin_add_overflow(total_, pairs, &total_)) {
    throw LimitError("the weighted text is past the limit of 2^64 bytes");
  }
  auto found = weight_numbers_.find(count);
  if (found == weight_numbers_.end() && weights_.size() < kRareWeight) {
    found = weight_numbers_.emplace(count, weights_.size()).first;
    weights_.push_back(count);
  }
  const uint32_t number = found == weight_numbers_.end() ? kRareWeight : found->second;
  for (const uint32_t id : symbols) cells_[cell_count_++] = number << kIdBits | std::min(id, gap_);
  if (number == kRareWeight) rare_weights_.emplace_back(cell_count_, count);
  cells_[cell_count_++] = gap_;
}

inline uint64_t Merger::weight_at(size_t position) const {
  const uint32_t number = cells_[position] >> kIdBits;
  if (number != kRareWeight) [[likely]]
    return weights_[number];
  return std::ranges::lower_bound(rare_weights_, std::pair<uint32_t, uint64_t>(position, 0))->second;
}

void Merger::Side::clear() {
  for (const uint32_t id : seen) by_id[id] = {};
  seen.size = 0;
}

inline bool Merger::allowed(uint32_t left, uint32_t right) const {
  const uint64_t length = lengths_[left] + lengths_[right];
  if (length > rules_.longest) return false;
  if (!(forbidden_lengths_ >> length % 64 & 1)) return true;
  return !rules_.forbidden.contains(rules_.spellings[left] + rules_.spellings[right]);
}

// Reserves room for a pair's list of positions and makes it a candidate, unless it can never be merged.
// `neighbour.size` becomes the start of that list, or kUnlisted.
inline void Merger::open_list(uint32_t left, uint32_t right, Neighbour& neighbour) {
  const Candidate pair{neighbour.count, left, right, position_count_, neighbour.size};
  const bool kept = std::max(left, right) < gap_ && pairs_.worth_keeping(pair) && allowed(left, right);
  neighbour.size = kept ? position_count_ : kUnlisted;
  if (!kept) return;
  position_count_ += pair.size;
  pairs_.insert(pair);
}

// Rebuilds every pair's count and list from the cells, with two counting sorts: all positions by their token,
// and then those of each token by the token that follows.
void Merger::count_afresh() {
  std::vector<uint32_t> ends(gap_ + 2);
  const auto each_token = [&](auto visit) {
    for (size_t at = 1; at < cell_count_; checkpoint()) {
      for (const size_t stop = std::min(cell_count_, at + kStepsBetweenChecks); at < stop;
           at += widths_[id_at(at)])
        visit(at);
    }
  };
  each_token([&](size_t at) { ++ends[id_at(at) + 1]; });
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  each_token([&](size_t at) { positions_[ends[id_at(at)]++] = at; });

  pairs_.clear();
  position_count_ = 0;
  for (uint32_t left = 0, start = 0; left < rules_.spellings.size(); start = ends[left++]) {
    const size_t size = ends[left] - start, width = widths_[left];
    std::copy_n(positions_ + start, size, scratch_);
    for (size_t i = 0; i < size; ++i) {
      __builtin_prefetch(cells_ + scratch_[std::min(i + 16, size - 1)]);
      rights_.add(id_at(scratch_[i] + width), weight_at(scratch_[i]));
      if (i % kStepsBetweenChecks == 0) checkpoint();
    }
    for (const uint32_t right : rights_.seen) {
      open_list(left, right, rights_.by_id[right]);
    }
    for (size_t i = 0; i < size; ++i) {
      __builtin_prefetch(cells_ + scratch_[std::min(i + 16, size - 1)]);
      uint64_t& next = rights_.by_id[id_at(scratch_[i] + width)].size;
      if (next != kUnlisted) positions_[next++] = scratch_[i];
    }
    rights_.clear();
  }
  counted_ = true;
}

// Writes the new token wherever the pair still is, from left to right. Leaves those positions at the start of
// the pair's list, and the two neighbours of each in the scratch.
size_t Merger::replace(const Candidate& pair, uint32_t id) {
  const uint32_t left = pair.left, right = pair.right, gap = gap_;
  const size_t left_width = widths_[left], width = widths_[id];
  uint32_t* list = positions_ + pair.start;
  size_t done = 0;
  for (size_t i = 0; i < std::min<size_t>(16, pair.size); ++i) __builtin_prefetch(cells_ + list[i]);
  for (size_t i = 0; i < pair.size; ++i) {
    __builtin_prefetch(cells_ + list[i + 16]);
    if (i % kStepsBetweenChecks == kStepsBetweenChecks - 1) checkpoint();
    const size_t at = list[i];
    if (id_at(at) != left || id_at(at + left_width) != right) continue;
    const uint64_t count = weight_at(at);
    const uint32_t before = id_at(at - 1), weight = cells_[at] & ~kIdMask;
    uint32_t after = id_at(at + width);
    // In "abab", the pair "ba" between two occurrences must be subtracted only once. The second occurrence
    // does that, as its left neighbour, so the first takes no right neighbour.
    if (after == left && id_at(at + width + left_width) == right) after = gap;
    cells_[at + left_width] = gap;
    cells_[at] = cells_[at + width - 1] = weight | id;
    lefts_.add(before, count);
    rights_.add(after, count);
    scratch_[2 * done] = before;
    scratch_[2 * done + 1] = after;
    list[done++] = at;
  }
  return done;
}

void Merger::merge(const Candidate& pair) {
  const uint32_t id = rules_.spellings.size() - 1;
  widths_[id] = widths_[pair.left] + widths_[pair.right];
  lengths_[id] = rules_.spellings[id].size();
  const size_t done = replace(pair, id);
  const Ids &befores = lefts_.seen, &afters = rights_.seen;

  // If the new pairs' lists do not fit, `run` rebuilds all the lists before the next merge.
  counted_ = position_count_ + 2 * done <= rules_.positions;
  if (counted_) {
    for (const uint32_t before : befores) pairs_.prefetch(before, pair.left);
    for (const uint32_t after : afters) pairs_.prefetch(pair.right, after);
    for (const uint32_t before : befores) {
      pairs_.subtract(before == id ? pair.right : before, pair.left, lefts_.by_id[before].count);
    }
    for (const uint32_t after : afters) pairs_.subtract(pair.right, after, rights_.by_id[after].count);
    for (const uint32_t before : befores) open_list(before, id, lefts_.by_id[before]);
    for (const uint32_t after : afters) open_list(id, after, rights_.by_id[after]);
    // A position of an unlisted pair is written to the free slot after the last list, which saves a branch.
    const auto list = [&](uint64_t& next, uint32_t position) {
      const bool wanted = next != kUnlisted;
      positions_[wanted ? next : position_count_] = position;
      next += wanted;
    };
    for (size_t i = 0; i < done; ++i) {
      const uint32_t at = positions_[pair.start + i], before = scratch_[2 * i], after = scratch_[2 * i + 1];
      list(lefts_.by_id[before].size, at - widths_[before]);
      list(rights_.by_id[after].size, at);
    }
  }
  lefts_.clear();
  rights_.clear();
}

std::vector<uint32_t> Merger::run(size_t count) {
  std::vector<uint32_t> merges;
  while (merges.size() < 2 * count && rules_.spellings.size() < gap_) {
    if (!counted_) count_afresh();
    const std::optional<Candidate> pair = pairs_.pop();
    if (!pair) {
      if (!pairs_.incomplete()) break;
      counted_ = false;
      continue;
    }
    spelled_ += lengths_[pair->left] + lengths_[pair->right];
    if (spelled_ > rules_.most_spelled) {
      throw LimitError("the new tokens are too long, taken together");
    }
    rules_.spellings.push_back(rules_.spellings[pair->left] + rules_.spellings[pair->right]);
    merge(*pair);
    merges.insert(merges.end(), {pair->left, pair->right});
    if (pair->size > 256) checkpoint();
  }
  return merges;
}

}  // namespace bytemill
