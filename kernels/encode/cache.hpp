// The ids of segments seen before. All threads share them, and look here for those that are not recent.
#pragma once

#include <atomic>
#include <memory>

#include "tables/payload.hpp"
#include "tables/recent.hpp"

namespace bytemill {

using Entry = Recent<Payload>::Entry;

// Entries lie in a log, in the order in which they came, so the common ones share a few pages. After an entry
// come the ids that it spills, and then the bytes of a long segment. An entry is written once, is published
// by a store to the index, and is read without a lock.
class Table {
 public:
  static constexpr size_t kLongestSegment = 256;

  Table(size_t bytes, size_t number);

  // A tag of ten bits of the hash, never 0, above the entry's place in the log. A free slot is 0.
  using Slot = std::atomic<uint32_t>;

  // Loops take a copy of this, which the compiler keeps in registers.
  struct View {
    Slot* index;
    size_t mask;
    const char* log;

    Slot* bucket(uint64_t hash) const { return index + (hash & mask); }
    void prefetch(uint64_t hash) const { __builtin_prefetch(bucket(hash)); }

    // The only entry that may hold the key with this hash, or else an entry without a key. XOR with the tag
    // clears the top bits of the one slot that has it, which makes that slot the least.
    const Entry* candidate(uint64_t hash) const {
      uint32_t least = UINT32_MAX;
      for (const Slot& slot : std::span(bucket(hash), kWays)) {
        least = std::min(least, slot.load(std::memory_order_acquire) ^ tag(hash));
      }
      return reinterpret_cast<const Entry*>(log + (least >> kPlaceBits ? 0 : least) * kGrain);
    }
  };
  View view() const { return {index_.as<Slot>(), mask_, log_.as<char>()}; }

  // Whether the entry of a long segment's key is that of the segment.
  static bool spells(const Entry& entry, std::string_view segment) {
    return std::memcmp(std::to_address(entry.value.spilled().end()), segment.data(), segment.size()) == 0;
  }

  // Returns the table's own copy, or nothing if it is full. `claimed` is the caller's stretch of the log.
  const Entry* insert(const Entry& entry, uint64_t hash, std::string_view segment, std::span<char>& claimed);
  bool full() const { return used_.load(std::memory_order_relaxed) > log_size_; }

  const size_t number;  // among those of its cache, from 1

 private:
  static constexpr size_t kWays = 4, kGrain = 16, kPlaceBits = 22;

  static uint32_t tag(uint64_t hash) { return uint32_t(hash >> 32 >> kPlaceBits | 1) << kPlaceBits; }

  const size_t index_size_, log_size_, mask_;
  Pages index_, log_;
  alignas(64) std::atomic<size_t> used_ = sizeof(Entry);
};

// When the table is full, a new one takes its place. Those who still read the old one keep it alive.
class Cache {
 public:
  explicit Cache(size_t bytes) : bytes_(bytes) {}

  // Makes `table` the current one.
  void refresh(std::shared_ptr<Table>& table);

 private:
  size_t bytes_;
  std::shared_ptr<Table> table_;
};

}  // namespace bytemill
