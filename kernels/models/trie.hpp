// A vocabulary's tokens, found one letter at a time. A letter is a character, or in a byte-level model a
// byte.
//
// Each prefix of a token has a slot in a hash table. Where that slot is depends on the text alone, so the
// reads of one walk do not wait for each other. A slot names its parent and its last letter, which proves
// that it is the right one without comparing any text.
#pragma once

#include <bit>

#include "base/memory.hpp"
#include "base/utf8.hpp"
#include "tables/merge_table.hpp"
#include "tables/tokens.hpp"

namespace bytemill {

class Trie {
 public:
  static constexpr uint32_t kNoLetter = UINT32_MAX - 1;  // no token has it

  // The letters read so far.
  struct Prefix {
    uint64_t hash;
    uint32_t slot;
    uint32_t id;         // of the token that they spell, or kNoToken
    uint32_t followers;  // bit u % 32 is set for each letter u that can come next
  };

  // Tokens are valid UTF-8 unless `byte_level`. Empty ones are left out, and so are the `hidden` ids, which
  // are sorted. Of equal ones the last counts.
  Trie(const vocabulary::Tokens& tokens, bool byte_level, std::span<const uint32_t> hidden);

  Prefix root() const { return {seed_, kRoot, kNoToken, UINT32_MAX}; }
  size_t longest() const { return longest_; }  // in letters

  Char letter_at(std::string_view text, size_t at) const {
    const uint8_t* p = bytes_of(text) + at;
    return byte_level_ ? Char{*p, 1} : read_char(p);
  }

  // Adds a letter to `prefix`, or returns false if no token starts so.
  bool extend(Prefix& prefix, uint32_t letter) const {
    if (!(prefix.followers >> letter % 32 & 1)) return false;
    const uint64_t hash = mix(prefix.hash, letter), edge = edge_of(prefix.slot, letter);
    const uint32_t slot = find(hash, edge);
    const Slot& found = slots()[slot];
    if (found.edge != edge) return false;
    prefix = {hash, slot, found.id, found.followers};
    return true;
  }

  // The same in two halves, without a branch. A prefix that no token has gets no id and no followers.
  struct Probe {
    uint64_t hash, edge;
  };
  static Probe probe(const Prefix& prefix, uint32_t letter) {
    return {mix(prefix.hash, letter), edge_of(prefix.slot, letter)};
  }
  Prefix resolve(Probe probe) const {
    const uint32_t slot = find(probe.hash, probe.edge);
    const Slot& found = slots()[slot];
    return {probe.hash, slot, found.id | (found.edge == 0) * kNoToken, found.followers};
  }

  bool extend(Prefix& prefix, std::string_view text) const;
  // The id of the token that is exactly `text`, or kNoToken.
  uint32_t id_of(std::string_view text) const;

  // The hash of a prefix with one more letter.
  static uint64_t mix(uint64_t hash, uint32_t letter) {
    return (std::rotl(hash, 32) ^ letter) * 0x9E3779B97F4A7C15;
  }
  void prefetch(uint64_t hash) const { __builtin_prefetch(slots() + home(hash)); }

 private:
  static constexpr uint32_t kRoot = UINT32_MAX;

  struct Slot {
    uint64_t edge;  // a free slot is all zeros
    uint32_t id, followers;
  };

  static uint64_t edge_of(uint32_t parent, uint32_t letter) { return uint64_t{parent} << 32 | (letter + 1); }
  Slot* slots() const { return pages_.as<Slot>(); }
  uint32_t home(uint64_t hash) const { return (hash >> 32) * capacity_ >> 32; }

  // The slot that holds `edge`, or the free one where it belongs.
  uint32_t find(uint64_t hash, uint64_t edge) const {
    uint32_t slot = home(hash);
    while (std::min(slots()[slot].edge ^ edge, slots()[slot].edge) != 0)
      slot = slot + 1 == capacity_ ? 0 : slot + 1;
    return slot;
  }

  bool fill(const vocabulary::Tokens& tokens, std::span<const uint32_t> hidden);

  bool byte_level_;
  uint64_t seed_;
  size_t capacity_, longest_ = 0;
  Pages pages_;
};

}  // namespace bytemill
