// Exact BPE: always the pair of lowest rank, and of those the leftmost. A word is a row of symbols that
// merges on its own: a piece, or a part of one that no merge crosses out of.
#pragma once

#include "base/utf8.hpp"
#include "tables/merge_table.hpp"

namespace bytemill {

struct Word {
  uint32_t start;       // the kNoToken before its symbols; another follows them
  uint32_t size;        // of the row as it was given
  uint32_t count;       // of the symbols that are left
  uint32_t best;        // rank << 6 | position of the next merge
  uint64_t alive;       // a bit for each symbol that is left, and for the two kNoToken
  uint32_t last_right;  // the right symbol of the latest merge
};

// A pair whose rank is being fetched.
struct Probe {
  uint64_t pair;
  uint32_t slot, position;
};

// Many rows, merged together. A symbol that is merged away becomes kNoToken.
struct Words {
  static constexpr size_t kShort = 62;

  Ids symbols, ranks;
  Buffer<Word> words;
  Buffer<uint32_t> by_size[4];  // the words that may have merges, of up to 8, 16, 32 and kShort symbols
  Buffer<Probe> probes;

  Words() { clear(); }
  void clear();

  // Makes a word of the symbols appended since the last one.
  void close(const MergeTable& table);
  // The same for many words, whose symbols are followed by kNoToken at `ends`.
  void close_all(const MergeTable& table, std::span<const uint32_t> ends);

  // Appends what is left of all the words.
  void collect(Ids& ids) const;

 private:
  void merge_long(const MergeTable& table, Word& word, size_t size);

  uint32_t open_;  // the place of the kNoToken after the last word
};

}  // namespace bytemill
