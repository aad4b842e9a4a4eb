// Tokens as a file spells them, found by id or by spelling.
#pragma once

#include <bit>
#include <string>
#include <vector>

#include "base/random.hpp"
#include "tables/tokens.hpp"
#include "vocabulary/padded.hpp"

namespace bytemill::vocabulary {

class Spellings {
 public:
  struct Entry {
    uint32_t start = 0, length = 0, id = kNone;
  };

  // `entries` point into `text`. Of those with the same spelling, the last counts. Returns an id that
  // two spellings claim, or kNone.
  uint32_t assign(std::string text, std::span<const Entry> entries) {
    text_ = std::move(text);
    text_.append(kPadding, 0);
    slots_.assign(std::bit_ceil(2 * entries.size() + 1), kNone);
    by_id_.reserve(entries.size());
    for (size_t i = entries.size(); i--;) {
      if (i >= kAhead) __builtin_prefetch(&slots_[home(hash(spelling(entries[i - kAhead])))]);
      const Entry& entry = entries[i];
      const uint64_t hashed = hash(spelling(entry));
      uint32_t& slot = slots_[probe(spelling(entry), hashed)];
      if (slot != kNone) continue;
      if (entry.id >= by_id_.size()) by_id_.resize(entry.id + 1);
      if (has(entry.id)) return entry.id;
      by_id_[entry.id] = {entry.start, entry.length};
      slot = tag(hashed) | entry.id;
      ++count_;
    }
    return kNone;
  }

  size_t count() const { return count_; }
  size_t text_size() const { return text_.size(); }
  uint32_t id_count() const { return static_cast<uint32_t>(by_id_.size()); }
  bool has(uint32_t id) const { return id < by_id_.size() && by_id_[id].start != kNone; }
  // It is padded.
  std::string_view operator[](uint32_t id) const { return spelling(by_id_[id]); }

  // The id, or kNone.
  uint32_t find(std::string wanted) const {
    wanted.append(kPadding, 0);
    const std::string_view padded(wanted.data(), wanted.size() - kPadding);
    return find(padded, hash(padded));
  }

  // A look-up reads a slot, then a span, then the text, and each may miss the cache. Taking each step
  // for a whole batch lets those misses overlap. The texts must be padded.
  static constexpr size_t kBatch = 128;
  void find_all(std::span<const std::string_view> wanted, uint32_t* ids) const {
    uint64_t hashes[kBatch];
    for (size_t i = 0; i < wanted.size(); ++i) __builtin_prefetch(&slots_[home(hashes[i] = hash(wanted[i]))]);
    for (size_t i = 0; i < wanted.size(); ++i) {
      size_t at = home(hashes[i]);
      while (slots_[at] != kNone && !tagged(slots_[at], hashes[i])) at = home(at + 1);
      ids[i] = id_in(slots_[at]);
      if (ids[i] != kNone) __builtin_prefetch(&by_id_[ids[i]]);
    }
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (ids[i] != kNone) __builtin_prefetch((*this)[ids[i]].data());
    }
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (ids[i] != kNone && !same_text((*this)[ids[i]], wanted[i])) ids[i] = find(wanted[i], hashes[i]);
    }
  }

 private:
  struct Span {
    uint32_t start = kNone, length = 0;
  };
  static constexpr size_t kAhead = 16;

  std::string_view spelling(const auto& span) const { return {text_.data() + span.start, span.length}; }

  static uint32_t tag(uint64_t hashed) { return static_cast<uint32_t>(hashed >> 57) * kIdLimit; }
  static bool tagged(uint32_t slot, uint64_t hashed) { return slot - slot % kIdLimit == tag(hashed); }
  static uint32_t id_in(uint32_t slot) { return slot == kNone ? kNone : slot % kIdLimit; }
  size_t home(uint64_t hashed) const { return hashed & (slots_.size() - 1); }

  uint32_t find(std::string_view wanted, uint64_t hashed) const {
    return id_in(slots_[probe(wanted, hashed)]);
  }

  // The slot that holds `wanted`, or the free one where it belongs.
  size_t probe(std::string_view wanted, uint64_t hashed) const {
    for (size_t at = home(hashed);; at = home(at + 1)) {
      const uint32_t slot = slots_[at];
      if (slot == kNone || (tagged(slot, hashed) && same_text((*this)[id_in(slot)], wanted))) return at;
    }
  }

  static uint64_t mix(uint64_t value) {
    const __uint128_t product = static_cast<__uint128_t>(value) * 0x9E3779B97F4A7C15;
    return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
  }

  uint64_t hash(std::string_view text) const {
    for (uint64_t state = mix(seed_ + text.size());; text.remove_prefix(16)) {
      const auto [low, high] = head_of(text);
      state = mix(mix(state ^ low) ^ high);
      if (text.size() <= 16) return mix(state);
    }
  }

  std::string text_;
  std::vector<Span> by_id_;
  std::vector<uint32_t> slots_{kNone};  // open addressing: seven bits of the hash, then the id
  uint64_t seed_ = random_seed();
  size_t count_ = 0;
};

}  // namespace bytemill::vocabulary
