// Which examples share a row.
#pragma once

#include <cstdint>
#include <span>

namespace bytemill {

// Puts the examples into rows of `length`, longest first, each into the fullest row that has room for it.
// Of rows that are as full, the one that became so last is taken. Sizes are from 1 to `length`.
//
// `order` gets the examples' numbers row by row, and `row_sizes` how many each row has. Returns the number
// of rows. In rows of 10, the sizes [3, 7, 6, 4] give the order [1, 0, 2, 3] and the row sizes [2, 2].
size_t best_fit(std::span<const int64_t> sizes, size_t length, int64_t* order, int64_t* row_sizes);

}  // namespace bytemill
