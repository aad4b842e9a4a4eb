#include "vocabulary/merges.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <queue>
#include <string>
#include <tuple>

namespace bytemill::vocabulary {
namespace {

// For each token, the longest other token that it starts with, or kNone.
std::vector<uint32_t> longest_prefixes(Tokens tokens) {
  struct Key {
    uint64_t head;  // the first eight bytes, which decide most comparisons
    uint32_t id;
  };
  std::vector<Key> sorted;
  sorted.reserve(tokens.size());
  for (uint32_t id = 0; id < tokens.size(); ++id) {
    const std::string_view token = tokens[id];
    uint64_t head = 0;
    for (size_t i = 0; i < 8; ++i) head = head << 8 | (i < token.size() ? uint8_t(token[i]) : 0);
    if (!token.empty()) sorted.push_back({head, id});
  }
  std::ranges::sort(
      sorted, [&](Key a, Key b) { return a.head != b.head ? a.head < b.head : tokens[a.id] < tokens[b.id]; });

  // In sorted order, a token's prefixes are among the token before it and that one's prefixes.
  std::vector<uint32_t> prefixes(tokens.size(), kNone);
  uint32_t candidate = kNone;
  for (const Key key : sorted) {
    while (candidate != kNone && !tokens[key.id].starts_with(tokens[candidate])) {
      candidate = prefixes[candidate];
    }
    prefixes[key.id] = candidate;
    candidate = key.id;
  }
  return prefixes;
}

std::vector<uint32_t> longest_suffixes(Tokens tokens) {
  std::string mirrored(tokens.data);
  for (uint32_t id = 0; id < tokens.size(); ++id) {
    std::reverse(mirrored.begin() + tokens.bounds[id], mirrored.begin() + tokens.bounds[id + 1]);
  }
  return longest_prefixes({mirrored, tokens.bounds});
}

// Plain BPE on one token at a time.
class Replay {
 public:
  Replay(Tokens tokens, std::span<const Merge> merges) : merges_(merges), first_(tokens.size() + 1) {
    byte_ids_.fill(kNone);
    for (uint32_t id = 0; id < tokens.size(); ++id) {
      if (tokens.length(id) == 1) byte_ids_[uint8_t(tokens[id][0])] = id;
    }
    by_pair_.reserve(merges.size());
    for (uint32_t row = 0; row < merges.size(); ++row) {
      by_pair_.push_back({merges[row].left, merges[row].right, row});
      ++first_[merges[row].left + 1];
    }
    std::sort(by_pair_.begin(), by_pair_.end());
    for (size_t id = 1; id < first_.size(); ++id) first_[id] += first_[id - 1];
  }

  // The row of the merge that leaves `bytes` as one token, or kNone if they stay several.
  uint32_t final_merge(std::string_view bytes) {
    const uint32_t end = static_cast<uint32_t>(bytes.size());
    symbols_.clear();
    for (uint32_t i = 0; i < end; ++i) symbols_.push_back({byte_ids_[uint8_t(bytes[i])], i - 1, i + 1});
    for (uint32_t i = 0; i < end; ++i) offer(i);
    uint32_t last = kNone, remaining = end;
    while (!queue_.empty()) {
      const auto [rank, position, row] = queue_.top();
      queue_.pop();
      Symbol& left = symbols_[position];
      const Merge& merge = merges_[row];
      if (left.id != merge.left || left.next == end || symbols_[left.next].id != merge.right) continue;
      symbols_[left.next].id = kNone;
      left = {merge.result, left.previous, symbols_[left.next].next};
      if (left.next != end) symbols_[left.next].previous = position;
      if (left.previous != kNone) offer(left.previous);
      offer(position);
      last = row;
      --remaining;
    }
    return remaining == 1 ? last : kNone;
  }

 private:
  struct Symbol {
    uint32_t id, previous, next;
  };
  struct Pair {
    uint32_t left, right, row;
    auto operator<=>(const Pair&) const = default;
  };
  using Candidate = std::tuple<uint32_t, uint32_t, uint32_t>;  // rank, position, row

  void offer(uint32_t position) {
    const Symbol& left = symbols_[position];
    if (left.id == kNone || left.next == symbols_.size()) return;
    const std::span pairs(by_pair_.begin() + first_[left.id], by_pair_.begin() + first_[left.id + 1]);
    const uint32_t right = symbols_[left.next].id;
    const auto found = std::ranges::lower_bound(pairs, right, {}, &Pair::right);
    if (found != pairs.end() && found->right == right) {
      queue_.emplace(merges_[found->row].rank, position, found->row);
    }
  }

  std::span<const Merge> merges_;
  std::array<uint32_t, 256> byte_ids_;
  std::vector<Pair> by_pair_;
  std::vector<uint32_t> first_;  // where each left id starts in by_pair_
  std::vector<Symbol> symbols_;
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> queue_;
};

}  // namespace

std::vector<Merge> implied_merges(Tokens tokens) {
  const std::vector<uint32_t> prefixes = longest_prefixes(tokens), suffixes = longest_suffixes(tokens);
  std::vector<Merge> merges;
  std::vector<uint32_t> rights;
  for (uint32_t id = 0; id < tokens.size(); ++id) {
    rights.clear();
    for (uint32_t right = suffixes[id]; right != kNone; right = suffixes[right]) rights.push_back(right);
    // As the left side gets shorter, the right side that would complete it gets longer.
    for (uint32_t left = prefixes[id]; left != kNone; left = prefixes[left]) {
      const uint32_t missing = tokens.length(id) - tokens.length(left);
      while (!rights.empty() && tokens.length(rights.back()) < missing) rights.pop_back();
      if (rights.empty()) break;
      if (tokens.length(rights.back()) == missing) merges.push_back({left, rights.back(), id, id});
    }
  }
  return merges;
}

std::vector<uint8_t> reachable_merges(Tokens tokens, std::span<const Merge> merges) {
  Replay replay(tokens, merges);
  std::vector<uint8_t> reachable(merges.size());
  for (uint32_t id = 0; id < tokens.size(); ++id) {
    if (const uint32_t row = replay.final_merge(tokens[id]); row != kNone) reachable[row] = 1;
  }
  return reachable;
}

}  // namespace bytemill::vocabulary
