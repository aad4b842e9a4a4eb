// Choosing merges. Each pair has a list of its positions, so a merge visits nothing else.
//
// Merges are made one after another, but threads share the list of a large one. Lists are in the order of
// the text, so each thread takes a stretch of the text, and the lists that they write stay in that order.
//
// Pieces may come from several sources, such as languages, each with a ranking of the pairs by its own
// counts. A source is a stretch of the text too, so a list is then shared out by source. After the ranked
// sources may come some that are only measured: merges are made in them, but their pairs count for nothing.
#pragma once

#include <span>
#include <unordered_map>
#include <unordered_set>

#include "train/pairs.hpp"
#include "train/side.hpp"
#include "train/token_rule.hpp"

namespace bytemill {

struct MergeRules {
  std::vector<std::string> spellings;         // of the tokens that there are; an empty one never merges
  std::unordered_set<std::string> forbidden;  // spellings that no new token may have
  std::vector<TokenRule> token_rules;         // all of which must allow a new token
  // Ids whose spelling is empty, which a merge takes in place of a new id if it makes that text.
  std::unordered_map<std::string, uint32_t> reserved;
  size_t merges;         // the most new ids that will be asked for
  size_t longest;        // the most bytes in a new token
  uint64_t least_count;  // of a pair that is merged
  Ties::By ties;
  size_t sources, ranked_sources;
  size_t cells;         // one for each symbol and each piece that will be added
  size_t positions;     // room for all lists, at least `cells`; when it runs out, they are rebuilt
  size_t kept_pairs;    // see `Pairs`
  size_t most_spelled;  // the most bytes of all new tokens together
  size_t threads;
  size_t least_share;  // the fewest positions that are worth a thread
};

class Merger {
 public:
  explicit Merger(MergeRules rules);
  Merger(const Merger&) = delete;

  // Sources are added in order.
  void add(std::span<const uint32_t> symbols, uint64_t count, size_t source);
  // Makes up to `count` more merges, by the counts of one source or of all that are ranked. Returns the left,
  // right and new id of each. Fewer means that no pair, or no id, is left.
  std::vector<uint32_t> run(size_t count, std::optional<size_t> source);
  // How many tokens each source now has, by their counts.
  const std::vector<uint64_t>& source_lengths() const { return source_lengths_; }

 private:
  // All pieces lie in one row of cells, with a gap between them. A token's id is in its first and its last
  // cell, and the gap's id in those between. So a token's neighbours on both sides are one read away.
  // The bits above the id are an index into `weights_`, which holds the piece's count. If there are more
  // distinct counts than indices, the rest get kRareWeight, and are looked up by position in `rare_weights_`.
  static constexpr uint32_t kIdBits = 21, kIdMask = (1 << kIdBits) - 1, kRareWeight = UINT32_MAX >> kIdBits;

  // Each thread writes unwanted positions to a cache line of its own, after the last list.
  static constexpr size_t kSinkSpacing = 32;

  // One thread's part of a merge. With several sources, the first is empty and each other is one source's.
  struct alignas(64) Share {
    Side lefts, rights;
    size_t first = 0, end = 0;  // in the pair's list
    size_t done = 0;            // how many of those still held the pair
    uint64_t saved = 0;         // the sum of their counts
  };

  size_t sink(size_t thread) const { return position_count_ + kSinkSpacing * (thread + 1); }
  uint32_t id_at(size_t position) const { return cells_[position] & kIdMask; }
  uint64_t weight_at(size_t position) const;
  bool allowed(uint32_t left, uint32_t right) const;
  void open_list(uint32_t left, uint32_t right, Neighbour& neighbour);
  void open_list_by_source(uint32_t left, uint32_t right, Side Share::* side, uint32_t other);
  void open_lists(std::span<Share> shares, Side Share::* side, uint32_t id);
  void absorb(std::span<Share> shares, Side Share::* side);
  void count_first_pairs();
  void count_afresh();
  std::span<Share> share_by_source(const uint32_t* list, size_t size);
  std::span<Share> share_out(const Candidate& pair, size_t width);
  void replace(const Candidate& pair, uint32_t id, Share& share);
  void count_new_pairs(const Candidate& pair, uint32_t id, std::span<Share> shares);
  void list_new_pairs(const Candidate& pair, Share& share, size_t sink);
  uint32_t new_token(const Candidate& pair);
  void merge(const Candidate& pair, uint32_t id);

  MergeRules rules_;
  const uint32_t gap_;
  std::vector<uint32_t> widths_;    // of each token, in cells
  std::vector<uint64_t> lengths_;   // in bytes; `longest` for one that never merges
  uint64_t forbidden_lengths_ = 0;  // bit n % 64 is set if a forbidden spelling has n bytes
  size_t spelled_ = 0;

  Pages cell_pages_, position_pages_, scratch_pages_;
  uint32_t *cells_, *positions_, *scratch_;
  size_t cell_count_ = 1, position_count_ = 0;
  uint64_t total_ = 0;
  std::vector<uint64_t> weights_;
  std::unordered_map<uint64_t, uint32_t> weight_numbers_;
  std::vector<std::pair<uint32_t, uint64_t>> rare_weights_;  // by where the piece ends

  std::vector<uint32_t> source_ends_;  // in the cells
  std::vector<uint64_t> source_lengths_;

  std::vector<Pairs> rankings_;  // Unless `by_source_`, the first holds the sums, and the others are empty.
  bool by_source_ = false;
  bool counted_ = false;  // whether `rankings_` and the lists agree with the cells
  std::vector<Share> shares_;
};

}  // namespace bytemill
