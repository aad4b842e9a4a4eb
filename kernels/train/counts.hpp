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
  void prefetch(uint64_t hash) const { __builtin_prefetch(slots_ + (hash >> shift_)); }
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
  std::span<const Slot> slots() const { return {slots_, capacity()}; }
  void reserve(size_t size) {
    if (size > capacity() / 4 * 3) resize(std::bit_ceil(size + size / 3 + 1));
  }
  void clear();

  // Sorts the slots in place by their strings' bytes, so the table cannot be searched afterwards. Read the
  // string of a sorted slot with `sorted_text`.
  std::span<const Slot> sort();
  void prefetch_sorted(const Slot& slot) const;
  std::string_view sorted_text(const Slot& slot, Key& scratch) const;

 private:
  bool holds_long(const Slot& slot, std::string_view text) const {
    return slot.count && !slot.key.is_short() && text_of(slot) == text;
  }
  void insert(Slot& slot, Key key, std::string_view text, uint64_t count);
  void resize(size_t capacity);

  const Hasher hasher_ = Hasher::shared();
  Pages pages_{0};
  Slot* slots_ = nullptr;
  size_t mask_ = 0, size_ = 0;
  int shift_ = 0;
  Buffer<char> long_;  // the long strings, each preceded by its size as a uint32
};

}  // namespace bytemill
