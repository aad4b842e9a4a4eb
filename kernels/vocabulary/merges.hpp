// Between a vocabulary that only ranks its tokens and one that lists its merges.
#pragma once

#include <vector>

#include "tables/tokens.hpp"

namespace bytemill::vocabulary {

// Every way to make a token of two others, in the order of the results, which are also the ranks.
// No two tokens may be equal.
std::vector<Merge> implied_merges(Tokens tokens);

// For each merge of a byte-level model, 1 if some text reaches it, else 0.
//
// Until a merge crosses one of its ends, a stretch of text merges as it would alone. So the only
// pair that ever makes a token is the last one merged when that token's own bytes are encoded.
std::vector<uint8_t> reachable_merges(Tokens tokens, std::span<const Merge> merges, bool byte_level,
                                      size_t threads);

}  // namespace bytemill::vocabulary
