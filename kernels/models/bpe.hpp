// Byte-pair encoding: a piece becomes a row of symbols, one for each byte or character, which then merge.
#pragma once

#include <string>

#include "models/head_start.hpp"
#include "models/model.hpp"
#include "tables/code_table.hpp"
#include "tables/merge_table.hpp"

namespace bytemill {

// A letter is a byte in a byte-level model, and a character in any other.
struct BpeTables {
  MergeTable merges;
  bool byte_level;
  // The id of each letter. With a prefix or suffix there are four tables: [not the first letter][the last
  // letter].
  std::vector<CodeTable<uint32_t>> letters;
  std::vector<uint32_t> fallback;  // the id of each byte, for a character that has none; or empty
  std::string prefix, suffix;
  uint32_t unknown;
  bool fuse_unknown;
  bool drops;  // a letter that nothing can stand for is left out, and is no error
  // The pieces that are one token although the merges would make something else of them.
  std::vector<std::pair<std::string, uint32_t>> whole_pieces;

  HeadStart head_start;

  // Bit 256 * a + b: some merge joins a token that ends in byte a to one that starts with b. It is empty
  // where that is not known.
  std::vector<uint8_t> joins;
};

std::unique_ptr<Model> make_bpe(BpeTables tables);

}  // namespace bytemill
