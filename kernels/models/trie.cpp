#include "models/trie.hpp"

#include "base/random.hpp"

namespace bytemill {

// Real vocabularies have two or three prefixes for each token. A small one gets more room, for fewer
// collisions.
Trie::Trie(const vocabulary::Tokens& tokens, bool byte_level, std::span<const uint32_t> hidden)
    : byte_level_(byte_level),
      seed_(random_seed()),
      capacity_(4 * size_t{tokens.size()} + std::min<size_t>(8 * tokens.size(), 1 << 19) + 256),
      pages_(Pages::scattered(capacity_ * sizeof(Slot))) {
  while (!fill(tokens, hidden)) {
    capacity_ *= 2;
    pages_ = Pages::scattered(capacity_ * sizeof(Slot));
  }
}

// Returns false if the table gets too full. Low ids are the common tokens, and take their slots first.
bool Trie::fill(const vocabulary::Tokens& tokens, std::span<const uint32_t> hidden) {
  size_t room = capacity_ / 3 * 2;
  for (uint32_t id = 0; id < tokens.size(); ++id) {
    if (!hidden.empty() && hidden[0] == id) {
      hidden = hidden.subspan(1);
      continue;
    }
    const std::string_view token = tokens[id];
    uint64_t hash = seed_;
    uint32_t slot = kRoot;
    size_t letters = 0;
    for (size_t at = 0; at < token.size(); ++letters) {
      const Char letter = letter_at(token, at);
      at += letter.size;
      if (slot != kRoot) slots()[slot].followers |= 1u << letter.code % 32;
      const uint64_t edge = edge_of(slot, letter.code);
      hash = mix(hash, letter.code);
      slot = find(hash, edge);
      if (slots()[slot].edge != 0) continue;
      if (--room == 0) return false;
      slots()[slot] = {edge, kNoToken, 0};
    }
    if (slot != kRoot) slots()[slot].id = id;
    longest_ = std::max(longest_, letters);
  }
  return true;
}

bool Trie::extend(Prefix& prefix, std::string_view text) const {
  for (size_t at = 0; at < text.size();) {
    const Char letter = letter_at(text, at);
    if (!extend(prefix, letter.code)) return false;
    at += letter.size;
  }
  return true;
}

uint32_t Trie::id_of(std::string_view text) const {
  Prefix prefix = root();
  return extend(prefix, text) ? prefix.id : kNoToken;
}

}  // namespace bytemill
