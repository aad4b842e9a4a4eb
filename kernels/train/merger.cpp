#include "train/merger.hpp"

#include <numeric>

#include "base/parallel.hpp"
#include "base/utf8.hpp"

namespace bytemill {
namespace {

constexpr size_t kStepsBetweenChecks = 1 << 20;  // for Ctrl-C
constexpr size_t kAhead = 16;                    // positions whose cells are being fetched
constexpr size_t kMostForTable = 300;            // tokens, for a table with an entry for every pair

Pages uint32_pages(size_t count) { return Pages::scattered(count * sizeof(uint32_t)); }

}  // namespace

Merger::Merger(MergeRules rules)
    : rules_(std::move(rules)),
      gap_(rules_.spellings.size() + rules_.merges),
      widths_(gap_ + 1, 1),
      lengths_(gap_ + 1, rules_.longest),
      cell_pages_(uint32_pages(rules_.cells + 2)),
      position_pages_(uint32_pages(rules_.positions + kSinkSpacing * (rules_.threads + rules_.sources + 1))),
      scratch_pages_(uint32_pages(rules_.cells * (rules_.sources > 1 ? 2 : 1) + 2)),
      cells_(cell_pages_.as<uint32_t>()),
      positions_(position_pages_.as<uint32_t>()),
      scratch_(scratch_pages_.as<uint32_t>()),
      source_ends_(rules_.sources),
      source_lengths_(rules_.sources) {
  if (gap_ > kIdMask || rules_.cells >= UINT32_MAX - 2 || rules_.positions < rules_.cells ||
      !rules_.threads || !rules_.least_share || !rules_.ranked_sources ||
      rules_.ranked_sources > rules_.sources) {
    throw std::invalid_argument("the sizes do not fit the merger");
  }
  for (size_t id = 0; id < rules_.spellings.size(); ++id) {
    if (!rules_.spellings[id].empty()) lengths_[id] = rules_.spellings[id].size();
  }
  while (rankings_.size() < rules_.ranked_sources)
    rankings_.emplace_back(rules_.kept_pairs, rules_.least_count,
                           Ties{rules_.ties, rules_.spellings, widths_});
  while (shares_.size() < (rules_.sources > 1 ? 1 + rules_.sources : rules_.threads))
    shares_.push_back({Side(gap_ + 1), Side(gap_ + 1)});
  for (const std::string& spelling : rules_.forbidden)
    forbidden_lengths_ |= uint64_t{1} << spelling.size() % 64;
  cells_[0] = gap_;
}

void Merger::add(std::span<const uint32_t> symbols, uint64_t count, size_t source) {
  uint64_t pairs;
  if (__builtin_mul_overflow(count, symbols.size(), &pairs) ||
      __builtin_add_overflow(total_, pairs, &total_)) {
    throw LimitError("the weighted text is past the limit of 2^64 bytes");
  }
  source_lengths_.at(source) += pairs;
  if (symbols.size() < 2) return;
  if (cell_count_ + symbols.size() > rules_.cells)
    throw std::invalid_argument("more symbols than were announced");
  auto found = weight_numbers_.find(count);
  if (found == weight_numbers_.end() && weights_.size() < kRareWeight) {
    found = weight_numbers_.emplace(count, weights_.size()).first;
    weights_.push_back(count);
  }
  const uint32_t number = found == weight_numbers_.end() ? kRareWeight : found->second;
  for (const uint32_t id : symbols) cells_[cell_count_++] = number << kIdBits | std::min(id, gap_);
  if (number == kRareWeight) rare_weights_.emplace_back(cell_count_, count);
  cells_[cell_count_++] = gap_;
  source_ends_[source] = cell_count_;
}

inline uint64_t Merger::weight_at(size_t position) const {
  const uint32_t number = cells_[position] >> kIdBits;
  if (number != kRareWeight) [[likely]]
    return weights_[number];
  return std::ranges::lower_bound(rare_weights_, std::pair<uint32_t, uint64_t>(position, 0))->second;
}

inline bool Merger::allowed(uint32_t left, uint32_t right) const {
  const uint64_t length = lengths_[left] + lengths_[right];
  if (length > rules_.longest) return false;
  for (const TokenRule& rule : rules_.token_rules) {
    if (!rule.allows(rules_.spellings[left], rules_.spellings[right])) return false;
  }
  if (!(forbidden_lengths_ >> length % 64 & 1)) return true;
  return !rules_.forbidden.contains(rules_.spellings[left] + rules_.spellings[right]);
}

// Reserves room for a pair's list of positions and makes it a candidate, unless it can never be merged.
// `neighbour.size` becomes the start of that list, or kUnlisted.
inline void Merger::open_list(uint32_t left, uint32_t right, Neighbour& neighbour) {
  const Candidate pair{neighbour.count, left, right, position_count_, neighbour.size};
  const bool kept = std::max(left, right) < gap_ && rankings_[0].worth_keeping(pair) && allowed(left, right);
  neighbour.size = kept ? position_count_ : kUnlisted;
  if (!kept) return;
  position_count_ += pair.size;
  rankings_[0].insert(pair);
}

// The same, in the ranking of each source that has the pair often enough. They share one list.
void Merger::open_list_by_source(uint32_t left, uint32_t right, Side Share::* side, uint32_t other) {
  uint64_t& size = (shares_[0].*side).by_id[other].size;
  Candidate pair{0, left, right, position_count_, std::exchange(size, kUnlisted)};
  if (std::max(left, right) == gap_) return;
  for (size_t source = 0; source < rankings_.size(); ++source) {
    pair.count = (shares_[1 + source].*side).by_id[other].count;
    if (!rankings_[source].worth_keeping(pair)) continue;
    if (size == kUnlisted && !allowed(left, right)) return;
    size = pair.start;
    rankings_[source].insert(pair);
  }
  if (size != kUnlisted) position_count_ += pair.size;
}

// Adds up what the shares found on one side of a token, in the first of them.
void Merger::absorb(std::span<Share> shares, Side Share::* side) {
  for (size_t index = 1; index < shares.size(); ++index) {
    Side& later = shares[index].*side;
    if (rules_.sources > 1 && index > rules_.ranked_sources) {
      for (const uint32_t id : later.seen) later.by_id[id].count = 0;
    }
    (shares[0].*side).absorb(later);
  }
}

// Opens the lists of the pairs of `id` with its neighbours on one side, which have been absorbed.
void Merger::open_lists(std::span<Share> shares, Side Share::* side, uint32_t id) {
  Side& all = shares[0].*side;
  for (const uint32_t other : all.seen) {
    const uint32_t left = side == &Share::lefts ? other : id, right = side == &Share::lefts ? id : other;
    by_source_ ? open_list_by_source(left, right, side, other) : open_list(left, right, all.by_id[other]);
  }
  for (Share& later : shares.subspan(1)) all.direct(later.*side);
}

// Before any merge, there are usually just 256 tokens, each one cell wide. Then a pair can stand as a
// "neighbour" in one table, and two passes over the cells in their order make all the lists.
void Merger::count_first_pairs() {
  const uint32_t tokens = rules_.spellings.size(), row = tokens + 1;
  const size_t threads = std::clamp<size_t>(cell_count_ / rules_.least_share, 1, shares_.size());
  std::vector<Side> tables;
  while (tables.size() < threads) tables.emplace_back(row * row);
  const auto each_pair = [&](auto visit) {
    parallel_for(threads, threads, [&](size_t part, size_t) {
      Side table = std::move(tables[part]);  // Side by side, the tables would share a cache line.
      const size_t pairs = cell_count_ - 1, end = pairs * (part + 1) / threads;
      for (size_t at = pairs * part / threads; at < end; ++at) {
        visit(table, std::min(id_at(at), tokens) * row + std::min(id_at(at + 1), tokens), at, part);
        if (at % kStepsBetweenChecks == 0) checkpoint();
      }
      tables[part] = std::move(table);
    });
  };
  each_pair([&](Side& table, uint32_t pair, size_t at, size_t) { table.add(pair, weight_at(at)); });
  const std::span later = std::span(tables).subspan(1);
  for (Side& table : later) tables[0].absorb(table);
  const auto id = [&](uint32_t token) { return token == tokens ? gap_ : token; };
  for (const uint32_t pair : tables[0].seen) open_list(id(pair / row), id(pair % row), tables[0].by_id[pair]);
  for (Side& table : later) tables[0].direct(table);
  each_pair([&](Side& table, uint32_t pair, size_t at, size_t part) {
    table.list(pair, at, positions_, sink(part));
  });
  counted_ = true;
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

  for (Pairs& ranking : rankings_) ranking.clear();
  position_count_ = 0;
  for (uint32_t left = 0, start = 0; left < rules_.spellings.size(); start = ends[left++]) {
    const size_t size = ends[left] - start, width = widths_[left];
    std::copy_n(positions_ + start, size, scratch_);
    const std::span shares = share_by_source(scratch_, size);
    const auto each_position = [&](auto visit) {
      for (Share& share : shares) {
        for (size_t i = share.first, end = share.end; i < end; ++i) {
          __builtin_prefetch(cells_ + scratch_[std::min(i + kAhead, size - 1)]);
          visit(share.rights, id_at(scratch_[i] + width), scratch_[i]);
          if (i % kStepsBetweenChecks == 0) checkpoint();
        }
      }
    };
    each_position([&](Side& rights, uint32_t right, uint32_t at) { rights.add(right, weight_at(at)); });
    absorb(shares, &Share::rights);
    open_lists(shares, &Share::rights, left);
    each_position([&](Side& rights, uint32_t right, uint32_t at) {
      uint64_t& next = rights.by_id[right].size;
      if (next != kUnlisted) positions_[next++] = at;
    });
    for (Share& share : shares) share.rights.clear();
  }
  counted_ = true;
}

// Gives each source its part of a list. An only source has all of it, in the first share.
std::span<Merger::Share> Merger::share_by_source(const uint32_t* list, size_t size) {
  const size_t first = rules_.sources > 1;
  size_t end = 0;
  for (size_t source = 0; source < rules_.sources; ++source) {
    shares_[first + source].first = end;
    end = std::lower_bound(list + end, list + size, source_ends_[source]) - list;
    shares_[first + source].end = end;
  }
  return {shares_.data(), first + rules_.sources};
}

// Parts a pair's list where two positions are so far apart that neither's merge touches a cell that the
// other's reads. One at `at` reads from `at - 1` to less than `at + 2 * width`.
std::span<Merger::Share> Merger::share_out(const Candidate& pair, size_t width) {
  if (rules_.sources > 1) return share_by_source(positions_ + pair.start, pair.size);
  // A share's scratch lies at twice its place in the list, which only a run like "aaaa" can take too far.
  const size_t most = 2 * pair.size <= rules_.cells ? shares_.size() : 1;
  const std::span shares(shares_.data(), std::clamp<size_t>(pair.size / rules_.least_share, 1, most));
  const uint32_t* list = positions_ + pair.start;
  size_t end = 0;
  for (size_t index = 0; index < shares.size(); ++index) {
    shares[index].first = end;
    end = std::max<size_t>(end, pair.size * (index + 1) / shares.size());
    while (end < pair.size && list[end] - list[end - 1] <= 2 * width) ++end;
    shares[index].end = end;
  }
  return shares;
}

// Writes the new token wherever the pair still is, from left to right. Leaves those positions at the start of
// the share's part of the list, and the two neighbours of each in the scratch.
void Merger::replace(const Candidate& pair, uint32_t id, Share& share) {
  const uint32_t left = pair.left, right = pair.right, gap = gap_;
  const size_t left_width = widths_[left], width = widths_[id], size = share.end - share.first;
  uint32_t *list = positions_ + pair.start + share.first, *neighbours = scratch_ + 2 * share.first;
  size_t done = 0;
  uint64_t saved = 0;
  for (size_t i = 0; i < std::min(kAhead, size); ++i) __builtin_prefetch(cells_ + list[i]);
  for (size_t i = 0; i < size; ++i) {
    __builtin_prefetch(cells_ + list[std::min(i + kAhead, size - 1)]);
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
    saved += count;
    share.lefts.add(before, count);
    share.rights.add(after, count);
    neighbours[2 * done] = before;
    neighbours[2 * done + 1] = after;
    list[done++] = at;
  }
  share.done = done;
  share.saved = saved;
}

// Moves the counts from the pairs that the merge broke to those that it made, and finds room for their lists.
void Merger::count_new_pairs(const Candidate& pair, uint32_t id, std::span<Share> shares) {
  absorb(shares, &Share::lefts);
  absorb(shares, &Share::rights);
  const auto subtract = [&](Pairs& pairs, const Share& share) {
    const Side &lefts = share.lefts, &rights = share.rights;
    for (const uint32_t before : lefts.seen) pairs.prefetch(before, pair.left);
    for (const uint32_t after : rights.seen) pairs.prefetch(pair.right, after);
    for (const uint32_t before : lefts.seen) {
      pairs.subtract(before == id ? pair.right : before, pair.left, lefts.by_id[before].count);
    }
    for (const uint32_t after : rights.seen) pairs.subtract(pair.right, after, rights.by_id[after].count);
  };
  if (!by_source_) subtract(rankings_[0], shares[0]);
  for (size_t source = 0; by_source_ && source < rankings_.size(); ++source) {
    if (shares[1 + source].done == 0) continue;
    subtract(rankings_[source], shares[1 + source]);
    rankings_[source].remove(pair.left, pair.right);
  }
  open_lists(shares, &Share::lefts, id);
  open_lists(shares, &Share::rights, id);
}

void Merger::list_new_pairs(const Candidate& pair, Share& share, size_t sink) {
  const uint32_t *list = positions_ + pair.start + share.first, *neighbours = scratch_ + 2 * share.first;
  for (size_t i = 0, done = share.done; i < done; ++i) {
    const uint32_t before = neighbours[2 * i], after = neighbours[2 * i + 1];
    share.lefts.list(before, list[i] - widths_[before], positions_, sink);
    share.rights.list(after, list[i], positions_, sink);
  }
}

uint32_t Merger::new_token(const Candidate& pair) {
  spelled_ += lengths_[pair.left] + lengths_[pair.right];
  if (spelled_ > rules_.most_spelled) throw LimitError("the new tokens are too long, taken together");
  std::string spelling = rules_.spellings[pair.left] + rules_.spellings[pair.right];
  const auto reserved = rules_.reserved.extract(spelling);
  const uint32_t id = reserved ? reserved.mapped() : rules_.spellings.size();
  if (!reserved) rules_.spellings.emplace_back();
  widths_[id] = widths_[pair.left] + widths_[pair.right];
  lengths_[id] = spelling.size();
  rules_.spellings.at(id) = std::move(spelling);
  return id;
}

void Merger::merge(const Candidate& pair, uint32_t id) {
  const std::span shares = share_out(pair, widths_[id]);
  const size_t threads = std::min<size_t>({shares.size(), rules_.threads, pair.size / rules_.least_share});
  const auto each_share = [&](auto work) {
    if (threads > 1) return parallel_for(shares.size(), threads, [&](size_t index, size_t) { work(index); });
    for (size_t index = 0; index < shares.size(); ++index) work(index);
  };
  each_share([&](size_t index) { replace(pair, id, shares[index]); });
  size_t done = 0;
  for (size_t index = 0; index < shares.size(); ++index) {
    done += shares[index].done;
    source_lengths_[rules_.sources > 1 && index > 0 ? index - 1 : 0] -= shares[index].saved;
  }

  // If the new pairs' lists do not fit, `run` rebuilds all the lists before the next merge.
  counted_ = position_count_ + 2 * done <= rules_.positions;
  if (counted_) count_new_pairs(pair, id, shares);
  each_share([&](size_t index) {
    if (counted_) list_new_pairs(pair, shares[index], sink(index));
    shares[index].lefts.clear();
    shares[index].rights.clear();
  });
}

std::vector<uint32_t> Merger::run(size_t count, std::optional<size_t> source) {
  std::vector<uint32_t> merges;
  const bool by_source = source && rules_.sources > 1;
  if (std::exchange(by_source_, by_source) != by_source) counted_ = false;
  Pairs& ranking = rankings_.at(source.value_or(0));
  const bool untouched = !counted_ && spelled_ == 0 && cell_count_ > 1;
  if (untouched && rules_.sources == 1 && rules_.spellings.size() <= kMostForTable) count_first_pairs();
  while (merges.size() < 3 * count && rules_.spellings.size() < gap_) {
    if (!counted_) count_afresh();
    const std::optional<Candidate> pair = ranking.pop();
    if (!pair) {
      if (!ranking.incomplete()) break;
      counted_ = false;
      continue;
    }
    const uint32_t id = new_token(*pair);
    merge(*pair, id);
    merges.insert(merges.end(), {pair->left, pair->right, id});
    if (pair->size > 256) checkpoint();
  }
  return merges;
}

}  // namespace bytemill
