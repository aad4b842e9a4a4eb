// The "merges" of a tokenizer.json: an array of ["left", "right"] or, in older files, of "left right".
#pragma once

#include <vector>

#include "vocabulary/json_file.hpp"
#include "vocabulary/spellings.hpp"

namespace bytemill::vocabulary {

struct MergeSpelling {
  const Spellings& tokens;
  size_t prefix_length;  // of "continuing_subword_prefix", which a merge drops from its right side
};

// Appends the merges, without their ranks. A token that is not found gives kNone.
void read_merge_array(JsonFile& cursor, MergeSpelling spelling, size_t threads, std::vector<Merge>& merges);

}  // namespace bytemill::vocabulary
