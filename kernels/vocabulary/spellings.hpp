// Tokens as a file spells them, found by id or by spelling.
#pragma once

#include <string>
#include <vector>

#include "base/memory.hpp"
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
    // The first tokens are sought most often, so they get the first choice of slots if nothing is repeated.
    if (insert_all(entries, false) == kNone && count_ == entries.size()) return kNone;
    return insert_all(entries, true);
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
    return find(padded, home(padded));
  }

  // A look-up is a `prefetch`, and some time later a `find`, so that many can miss the cache at once. The
  // text must be padded.
  size_t prefetch(std::string_view wanted) const {
    const size_t at = home(wanted);
    __builtin_prefetch(&slots()[at]);
    return at;
  }
  uint32_t find(std::string_view wanted, size_t home) const {
    const Slot& slot = slots()[probe(wanted, home)];
    return slot.is_free() ? kNone : slot.id();
  }

 private:
  struct Span {
    uint32_t start = kNone, length = 0;
  };

  // It holds most spellings whole, so that a look-up reads nothing else.
  struct Slot {
    static constexpr size_t kWhole = 12;
    // The first kWhole bytes, then the length plus 1, as far as a byte can say it, and then the id.
    uint64_t low, high;

    [[gnu::always_inline]] static Slot of(std::string_view text, uint64_t id = 0) {
      const auto [low, high] = head_of(text);
      return {low, uint32_t(high) | std::min<uint64_t>(text.size() + 1, 255) << 32 | id << 40};
    }
    bool is_free() const { return high == 0; }
    bool is_like(Slot other) const { return ((low ^ other.low) | (high ^ other.high) << 24) == 0; }
    uint32_t id() const { return high >> 40; }
  };

  std::string_view spelling(const auto& span) const { return {text_.data() + span.start, span.length}; }
  Slot* slots() const { return pages_.as<Slot>(); }

  // Of equal spellings, the first to be inserted counts.
  uint32_t insert_all(std::span<const Entry> entries, bool backwards) {
    slot_count_ = 2 * entries.size() + 1;
    pages_ = Pages::scattered(slot_count_ * sizeof(Slot));
    by_id_.clear();
    by_id_.reserve(entries.size());
    populate(by_id_.data(), entries.size() * sizeof(Span));
    count_ = 0;
    constexpr size_t kBatch = 32;
    const auto entry_at = [&](size_t i) { return entries[backwards ? entries.size() - 1 - i : i]; };
    for (size_t first = 0; first < entries.size(); first += kBatch) {
      const size_t end = std::min(first + kBatch, entries.size());
      size_t homes[kBatch];
      for (size_t i = first; i < end; ++i) homes[i - first] = prefetch(spelling(entry_at(i)));
      for (size_t i = first; i < end; ++i) {
        const Entry entry = entry_at(i);
        Slot& slot = slots()[probe(spelling(entry), homes[i - first])];
        if (!slot.is_free()) continue;
        if (has(entry.id)) return entry.id;
        while (by_id_.size() <= entry.id) by_id_.emplace_back();
        by_id_[entry.id] = {entry.start, entry.length};
        slot = Slot::of(spelling(entry), entry.id);
        ++count_;
      }
    }
    return kNone;
  }

  // The slot that holds `wanted`, or the free one where it belongs.
  [[gnu::always_inline]] size_t probe(std::string_view wanted, size_t at) const {
    for (const Slot key = Slot::of(wanted);; at = at + 1 < slot_count_ ? at + 1 : 0) {
      const Slot& slot = slots()[at];
      if (slot.is_like(key) ? wanted.size() <= Slot::kWhole || same_text((*this)[slot.id()], wanted)
                            : slot.is_free()) {
        return at;
      }
    }
  }

  static uint64_t mix(uint64_t value) {
    const __uint128_t product = static_cast<__uint128_t>(value) * 0x9E3779B97F4A7C15;
    return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
  }

  [[gnu::always_inline]] size_t home(std::string_view text) const {
    for (uint64_t state = seed_ * (2 * text.size() + 1);; text.remove_prefix(16)) {
      const auto [low, high] = head_of(text);
      state = mix(mix(state ^ low) ^ high);
      if (text.size() <= 16) return (state >> 32) * slot_count_ >> 32;
    }
  }

  std::string text_;
  std::vector<Span> by_id_;
  size_t slot_count_ = 1, count_ = 0;
  Pages pages_{sizeof(Slot)};  // open addressing
  uint64_t seed_ = random_seed();
};

}  // namespace bytemill::vocabulary
