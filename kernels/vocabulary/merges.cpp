#include "vocabulary/merges.hpp"

#include <algorithm>
#include <string>

#include "base/parallel.hpp"
#include "base/utf8.hpp"
#include "simd/loops.hpp"
#include "tables/words.hpp"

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

std::vector<uint8_t> reachable_merges(Tokens tokens, std::span<const Merge> merges, bool byte_level,
                                      size_t threads) {
  const auto unit_at = [&](std::string_view token, size_t at) {
    return byte_level ? Char{bytes_of(token)[at], 1} : peek_char(token, at);
  };
  std::vector<uint32_t> units(byte_level ? 256 : 0x110000, kNoToken);
  const auto note_unit = [&](uint32_t id) {
    if (tokens.length(id) == 0 || tokens.length(id) > 4) return;
    if (const Char unit = unit_at(tokens[id], 0); unit.size == tokens.length(id)) units[unit.code] = id;
  };
  for (const Merge& merge : merges) {
    note_unit(merge.left);
    note_unit(merge.right);
  }

  // Merge each token's own text, and note the right side of the merge that leaves the token itself.
  const MergeTable table(merges);
  std::vector<uint32_t> rights(tokens.size(), kNoToken);
  constexpr uint32_t kTask = 512;  // tokens
  parallel_for((tokens.size() + kTask - 1) / kTask, threads, [&](size_t task, size_t) {
    Words words;
    uint32_t first = task * kTask;
    for (uint32_t id = first; id < std::min<size_t>(first + kTask, tokens.size()); ++id) {
      for (size_t at = 0; at < tokens.length(id);) {
        const Char unit = unit_at(tokens[id], at);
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
  std::vector<uint8_t> reachable;
  reachable.reserve(merges.size());
  for (const Merge& merge : merges) reachable.push_back(rights[merge.result] == merge.right);
  return reachable;
}

}  // namespace bytemill::vocabulary
