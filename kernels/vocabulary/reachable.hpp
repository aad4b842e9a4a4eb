// Which merges some text can reach.
#pragma once

#include <vector>

#include "tables/tokens.hpp"

namespace bytemill::vocabulary {

// The merges that some text reaches, in their order. The model has no prefix or suffix.
//
// Until a merge crosses one of its ends, a stretch of text merges as it would alone. So the only
// pair that ever makes a token is the last one merged when that token's own bytes are encoded.
std::vector<Merge> reachable_merges(Tokens tokens, std::span<const Merge> merges, bool byte_level,
                                    size_t threads);

// At 256 * x + y, 1 if one of the merges joins a token that ends in byte x to one that starts with y.
std::vector<uint8_t> joined_bytes(Tokens tokens, std::span<const Merge> merges);

}  // namespace bytemill::vocabulary
