// The ids of segments seen before, shared by all threads. An entry is written once, and read without a lock.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <span>

#include "text/key.hpp"
#include "text/memory.hpp"
#include "text/tile.hpp"

namespace bytemill {

// A few ids and their count in the last byte, or where to find more of them.
struct Payload {
  static constexpr uint8_t kSpilled = 0xFF;
  alignas(16) uint8_t bytes[16];

  size_t count() const { return bytes[15]; }
  std::span<const uint32_t> spilled() const {
    return {load<const uint32_t*>(bytes), load<uint32_t>(bytes + 8)};
  }
  static Payload spill(std::span<const uint32_t> ids);
};

// A payload holds seven ids of two bytes, or five of three.
struct Packing {
  explicit Packing(size_t id_limit);
  Payload pack(std::span<const uint32_t> ids) const;  // spills those that do not fit

  alignas(32) uint8_t shuffle[32];  // which byte of a payload goes to each byte of eight ids; 0x80 gives 0
  uint32_t width;
};

struct Entry {
  std::atomic<uint64_t> low, high;  // `high` is written last: 0 while empty, 1 while being filled
  Payload payload;

  bool holds(Key key) const {
    const uint64_t published = high.load(std::memory_order_acquire);
    return ((published ^ key.high) | (low.load(std::memory_order_relaxed) ^ key.low)) == 0;
  }
};

// Two entries fill a line of the processor's cache. A key lies in its home line, or else in the next.
struct Lines {
  static constexpr size_t kWays = 4;
  Entry* entries;
  size_t mask;  // of the bytes

  Entry* home(uint64_t hash) const { return entries + (hash & mask) / sizeof(Entry); }
};

// Room for what entries cannot hold: the ids that spill, and after them the bytes of a long segment.
struct Arena {
  explicit Arena(size_t bytes) : pages(bytes), capacity(bytes) {}
  Pages pages;
  size_t capacity;
  std::atomic<size_t> used = 0;
};

class Table {
 public:
  static constexpr size_t kLongestSegment = 256;

  Table(size_t bytes, std::shared_ptr<Arena> arena);

  const Payload* find(Key key, std::string_view segment) const;
  // Returns whether it was stored. The caller adds those up and reports them, and the bytes that it claims.
  bool insert(Key key, std::string_view segment, Payload payload, std::span<char>& claimed);
  void copy_from(const Table& smaller);
  bool crowded() const { return count > size / sizeof(Entry) / 2; }

  const size_t size;
  const std::shared_ptr<Arena> arena;
  std::atomic<size_t> count = 0;

 private:
  Entry* claim(Key key);

  Pages pages_;

 public:
  const Lines lines;
};

// Starts small, grows to a bound, and then starts again. Those who still read the old table keep it alive.
class Cache {
 public:
  explicit Cache(size_t bytes) : bound_(bytes / 2) {}

  // Makes `table` the current one, after replacing that if it is full.
  void refresh(std::shared_ptr<Table>& table);

 private:
  size_t bound_;  // for the table, and again for the arena
  std::shared_ptr<Table> table_;
  std::atomic<const Table*> current_ = nullptr;
};

// What `Loops::look_up` makes of a tile.
struct Lookups {
  std::shared_ptr<Table> table;
  Key keys[Tile::kSize];
  const Entry* homes[Tile::kSize];
  const Payload* payloads[Tile::kSize];
  uint16_t missed[Tile::kSize + 1];
  size_t missed_count;
};

}  // namespace bytemill
