// A BPE model as tables, and how a piece becomes the symbols that merging starts from.
#pragma once

#include <bitset>
#include <string>
#include <unordered_map>

#include "tables/code_table.hpp"
#include "tables/words.hpp"
#include "text/text.hpp"

namespace bytemill {

// The pieces that are one token although the merges would make something else of them.
class Wholes {
 public:
  void add(std::string_view piece, uint32_t id) {
    ids_.emplace(piece, id);
    filter_.set(sketch(piece));
  }

  uint32_t find(std::string_view piece) const {
    if (ids_.empty() || !filter_[sketch(piece)]) return kNoToken;
    const auto found = ids_.find(piece);
    return found == ids_.end() ? kNoToken : found->second;
  }

 private:
  static uint16_t sketch(std::string_view piece) {
    const uint8_t* p = bytes_of(piece);
    const size_t size = piece.size();
    return uint32_t(size << 24 | p[0] << 16 | p[size / 2] << 8 | p[size - 1]) * 0x9E3779B1 >> 16;
  }

  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };
  std::bitset<1 << 16> filter_;
  std::unordered_map<std::string, uint32_t, Hash, std::equal_to<>> ids_;
};

struct Model {
  MergeTable merges;
  bool byte_level;  // the units are bytes, not characters
  // The id of each unit. With affixes there are four tables: [not the first unit][the last unit].
  std::vector<CodeTable<uint32_t>> units;
  std::vector<uint32_t> fallback;  // the id of each byte, or empty
  std::string prefix, suffix;
  uint32_t unknown;
  bool fuse_unknown;
  Wholes wholes;

  // Only for a byte-level model with no affixes or unknown bytes, else empty. A character below U+10000
  // starts as the token in its atom's low 21 bits, unless a bit above is also in a neighbouring byte's
  // threats.
  std::vector<uint64_t> atoms;
  std::vector<uint64_t> threats;  // 256 for the byte before, 256 for the byte after, and one for no byte
  // Bit 256 * a + b: some merge joins a token that ends in byte a to one that starts with b. Empty if
  // unknown.
  std::vector<uint8_t> joins;

  // Adds one or more words, which merge to the ids of a piece.
  void add(std::string_view piece, Words& words) const;
  // Appends the ids of a piece, and for each the bytes of the piece that it stands for. `words` is scratch.
  void trace(std::string_view piece, Words& words, Ids& ids, std::vector<Range>& ranges) const;

 private:
  template <class Found>
  void each_symbol(std::string_view piece, Found found) const;
  void append_atoms(std::string_view piece, Ids& symbols) const;
  void append_symbols(std::string_view piece, Ids& symbols) const;
  size_t first_word_size(std::string_view piece) const;
};

}  // namespace bytemill
