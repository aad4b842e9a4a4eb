// Exact BPE on rows of symbols: always the pair of lowest rank, and of those the leftmost.
#pragma once

#include "encode/merge_table.hpp"

namespace bytemill {

struct Word {
  size_t start;         // the kNoToken before its symbols; another follows them
  uint32_t size;        // of the row as it was given
  uint32_t count;       // of the symbols that are left
  uint64_t alive;       // a bit for each of those, and for the two kNoToken
  uint32_t best;        // rank << 6 | position of the next merge
  uint32_t last_right;  // the right symbol of the latest merge
};

// Many rows, merged together. A symbol that is merged away becomes kNoToken.
struct Words {
  static constexpr size_t kShort = 62;

  Ids symbols, ranks;
  std::vector<Word> words;
  std::vector<uint32_t> by_size[3];  // the short words that may have merges

  Words() { clear(); }
  void clear();

  // Makes a word of the symbols appended since the last one.
  void close(const MergeTable& table) {
    const size_t start = open_, size = symbols.size - start - 1;
    open_ = symbols.size;
    symbols.push(kNoToken);
    words.push_back({start, uint32_t(size), uint32_t(size), 0, 0, kNoToken});
    if (size < 2) return;
    if (size > kShort) return merge_long(table, words.back(), size);
    words.back().alive = ~uint64_t{0} >> (kShort - size);
    by_size[(size > 16) + (size > 32)].push_back(words.size() - 1);
  }

  void merge(const MergeTable& table);
  // Appends what is left of all the words.
  void collect(Ids& ids) const;

 private:
  void merge_long(const MergeTable& table, Word& word, size_t size);

  size_t open_;
};

}  // namespace bytemill
