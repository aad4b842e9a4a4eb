// How often each string occurs, in one thread's own table.
#pragma once

#include <span>

#include "base/memory.hpp"
#include "tables/key.hpp"

namespace bytemill {

class Counts {
 public:
  // A string of up to 15 bytes is its own key. A longer one's key holds its hash and its offset in `long_`.
  struct Slot {
    Key key;
    uint64_t count;  // 0 in a free slot
  };

  Counts() { resize(1 << 10); }

  size_t size() const { return size_; }
  size_t capacity() const { return mask_ + 1; }
  size_t table_bytes() const { return capacity() * sizeof(Slot); }
  size_t bytes() const { return table_bytes() + long_.size; }

  Key key_of(std::string_view text) const;
  // A search often goes on into the next cache line.
  void prefetch(uint64_t hash) const {
    const char* first = reinterpret_cast<const char*>(slots_ + (hash >> shift_));
    __builtin_prefetch(first);
    __builtin_prefetch(first + 64);
  }
  uint64_t hash(Key key) const { return key.is_short() ? hasher_(key) : key.low; }

  // `text` is read only if it is long.
  void add(Key key, uint64_t hash, std::string_view text, uint64_t count) {
    for (size_t index = hash >> shift_;; index = (index + 1) & mask_) {
      Slot& slot = slots_[index];
      if (slot.key.low == key.low && (key.is_short() ? slot.key.high == key.high : holds_long(slot, text))) {
        slot.count += count;
        return;
      }
      if (slot.count == 0) return insert(slot, key, text, count);
    }
  }

  std::string_view text_of(const Slot& slot) const;
  void prefetch_text(const Slot& slot) const;
  void reserve(size_t size) {
    if (size > capacity() / 4 * 3) resize(std::bit_ceil(size + size / 3 + 1));
  }
  void resize(size_t capacity);  // to a greater power of two
  void clear();

  // Moves the slots that are in use to the front, so the table cannot be searched until it is cleared.
  std::span<Slot> compact();

  // Sorts slots that `compact` gave by their strings' bytes. Read the string of a sorted slot with
  // `sorted_text`.
  std::span<const Slot> sort(std::span<Slot> slots) const;
  void prefetch_sorted(const Slot& slot) const;
  std::string_view sorted_text(const Slot& slot, Key& scratch) const;
  // At least the string's size, and at most twice that. It does not read the string.
  static size_t most_sorted_size(const Slot& slot) {
    return slot.key.high & kSortedLong ? size_t{1} << slot.key.high % 64 : slot.key.high % 64;
  }
  // Whether the string of a sorted slot comes before that of another, which may be in another table.
  static bool sorted_before(const Counts& table, const Slot& a, const Counts& other, const Slot& b) {
    if (a.key.low != b.key.low) return a.key.low < b.key.low;
    if (((a.key.high | b.key.high) & kSortedLong) == 0) return a.key.high < b.key.high;
    Key first, second;
    return table.sorted_text(a, first) < other.sorted_text(b, second);
  }

 private:
  static constexpr uint64_t kSortedLong = 0x80;

  bool holds_long(const Slot& slot, std::string_view text) const {
    return slot.count && !slot.key.is_short() && text_of(slot) == text;
  }
  void insert(Slot& slot, Key key, std::string_view text, uint64_t count);

  const Hasher hasher_ = Hasher::shared();
  Pages pages_{0};
  Slot* slots_ = nullptr;
  size_t mask_ = 0, size_ = 0;
  int shift_ = 0;
  Buffer<char> long_;  // the long strings, each preceded by its size as a uint32
};

}  // namespace bytemill
