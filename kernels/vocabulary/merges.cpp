#include "vocabulary/merges.hpp"

#include <algorithm>
#include <string>

#include "base/errors.hpp"
#include "tables/merge_table.hpp"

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

}  // namespace

std::vector<Merge> implied_merges(Tokens tokens) {
  const std::vector<uint32_t> prefixes = longest_prefixes(tokens), suffixes = longest_suffixes(tokens);
  std::vector<Merge> merges;
  std::vector<uint32_t> rights;
  for (uint32_t id = 0; id < tokens.size(); ++id) {
    if (merges.size() >= kNoToken)
      throw LimitError("the tokens imply more merges than the limit of 2,097,150");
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

}  // namespace bytemill::vocabulary
