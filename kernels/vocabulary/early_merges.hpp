// The tables of a head start: the merges that can be made in advance, without changing an id.
#pragma once

#include "models/head_start.hpp"
#include "tables/tokens.hpp"

namespace bytemill::vocabulary {

// For a byte-level model. `merges` are the reachable ones, and `letters` holds the id of each byte or
// kNoToken.
HeadStart early_merges(Tokens tokens, std::span<const Merge> merges, std::span<const uint32_t> letters);

}  // namespace bytemill::vocabulary
