// Between a vocabulary that only ranks its tokens and one that lists its merges.
#pragma once

#include <vector>

#include "tables/tokens.hpp"

namespace bytemill::vocabulary {

// Every way to make a token of two others, in the order of the results, which are also the ranks.
// No two tokens may be equal.
std::vector<Merge> implied_merges(Tokens tokens);

}  // namespace bytemill::vocabulary
