// Eight rules over windows of three bytes: the one search that runs over all of a text.
#pragma once

#include <cstdint>
#include <string_view>

namespace bytemill {

// Rule r matches at i if bit r is set in tables[0][p[i]] & tables[1][p[i + 1]] & tables[2][p[i + 2]].
struct Rules {
  static constexpr uint8_t kPastEnd = 0xFF;  // stands for the bytes after a text; UTF-8 never has it

  // The three tables, and perhaps `late`.
  explicit Rules(std::string_view bytes);

  alignas(64) uint8_t tables[3][256];
  // Among rules for cuts, a bit for each whose cut is after its second byte, and not after its first. Only
  // the tiler uses those; any other search leaves them out.
  uint8_t late = 0;
  // Every match starts with a byte in this range. It is narrow for added tokens, so most text is passed over.
  uint8_t least_first = 255, greatest_first = 0;

  // AVX2 can look up only 16 values at a time, so it takes two steps: from a byte to its kind, and from the
  // kind to each table's value. Bytes that the rules treat alike are of one kind, and ASCII's kinds come
  // first, so the second step mostly needs one row of 16. The `changes` hold each row XORed with the row
  // before it in the same half of the table; avx2.cpp shows how those add up.
  uint8_t kinds[256];
  alignas(64) uint8_t kind_changes[256], value_changes[3][256];
  int ascii_rows, rows;  // how many of `value_changes` have a kind
};

}  // namespace bytemill
