#include "train/counts.hpp"

#include "base/parallel.hpp"

namespace bytemill {
namespace {

constexpr uint64_t kLong = uint64_t{1} << 56;
constexpr Bytes16 kPlaces{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

// A radix sort in place, by the byte of `key.low` at `shift` and those below it. `finish` sorts what is left:
// a few slots, or many with the same `key.low`.
void sort_by_bytes(std::span<Counts::Slot> slots, int shift, const auto& finish) {
  if (slots.size() <= 48 || shift < 0) return finish(slots);
  if (slots.size() > 1 << 16) checkpoint();
  const auto byte = [&](const Counts::Slot& slot) { return uint8_t(slot.key.low >> shift); };
  size_t next[256], ends[256] = {};
  for (const Counts::Slot& slot : slots) ++ends[byte(slot)];
  for (size_t value = 0, start = 0; value < 256; ++value) {
    next[value] = start;
    start += ends[value];
    ends[value] = start;
  }
  // Every swap puts one slot in its place. The one that comes back waits for the next sweep, so that no swap
  // depends on the one before.
  for (bool swapped = true; std::exchange(swapped, false);) {
    for (size_t value = 0; value < 256; ++value) {
      for (size_t at = next[value]; at < ends[value]; ++at) {
        std::swap(slots[at], slots[next[byte(slots[at])]++]);
        swapped = true;
      }
    }
  }
  size_t start = 0;
  for (const size_t end : ends) {
    if (end - start > 1) sort_by_bytes(slots.subspan(start, end - start), shift - 8, finish);
    start = end;
  }
}

}  // namespace

Key Counts::key_of(std::string_view text) const {
  if (text.size() > Key::kShort) return hasher_.long_key(text);
  uint8_t padded[16] = {};
  std::memcpy(padded, text.data(), text.size());
  return short_key(padded, text.size());
}

std::string_view Counts::text_of(const Slot& slot) const {
  if (slot.key.is_short()) return {reinterpret_cast<const char*>(&slot.key), slot.key.short_size()};
  const char* record = &long_[slot.key.high ^ kLong];
  return {record + sizeof(uint32_t), load<uint32_t>(record)};
}

void Counts::prefetch_text(const Slot& slot) const {
  if (!slot.key.is_short()) __builtin_prefetch(&long_[slot.key.high ^ kLong]);
}

void Counts::insert(Slot& slot, Key key, std::string_view text, uint64_t count) {
  if (!key.is_short()) {
    if (text.size() > INT32_MAX) throw LimitError("a single piece is over the limit of 2 GiB");
    const uint32_t size = text.size();
    key.high = kLong | long_.size;
    long_.append(reinterpret_cast<const char*>(&size), sizeof size);
    long_.append(text.data(), size);
  }
  slot = {key, count};
  if (++size_ > capacity() / 4 * 3) resize(2 * capacity());
}

void Counts::resize(size_t capacity) {
  const std::span<const Slot> old(slots_, slots_ ? mask_ + 1 : 0);
  const Pages old_pages = std::exchange(pages_, Pages::scattered(capacity * sizeof(Slot)));
  slots_ = pages_.as<Slot>();
  mask_ = capacity - 1;
  shift_ = std::countl_zero(mask_);
  for (const Slot& slot : old) {
    if (slot.count == 0) continue;
    size_t index = hash(slot.key) >> shift_;
    while (slots_[index].count) index = (index + 1) & mask_;
    slots_[index] = slot;
  }
}

void Counts::clear() {
  std::fill_n(slots_, capacity(), Slot{});
  size_ = long_.size = 0;
}

std::span<Counts::Slot> Counts::compact() {
  Slot* const slots = slots_;
  size_t used = 0;
  for (const Slot& slot : std::span(slots, capacity())) {
    const size_t is_used = slot.count != 0;
    std::memmove(slots + used, &slot, sizeof slot);
    used += is_used;
  }
  return {slots, used};
}

// Each key is rewritten as two big-endian numbers, so that comparing numbers mostly orders the strings.
// `low` holds the first 8 bytes. For a short string, `high` holds the next 7 and then the size. For a long
// one it holds the offset in `long_`, the flag kSortedLong and the number of bits in its size, and a tie in
// `low` compares the texts.
std::span<const Counts::Slot> Counts::sort(std::span<Slot> slots) const {
  for (Slot *slot = slots.data(), *end = slot + slots.size(); slot != end; ++slot) {
    if (end - slot > 16) prefetch_text(slot[16]);
    const std::string_view text = text_of(*slot);
    if (slot->key.is_short()) {
      const auto bytes =
          std::bit_cast<Key>(std::bit_cast<Bytes16>(slot->key) & Bytes16(kPlaces < uint8_t(text.size())));
      slot->key = {__builtin_bswap64(bytes.low), __builtin_bswap64(bytes.high) | text.size()};
    } else {
      slot->key = {__builtin_bswap64(load<uint64_t>(text.data())),
                   slot->key.high << 8 | kSortedLong | std::bit_width(text.size())};
    }
  }
  size_t comparisons = 0;
  const auto before = [&](const Slot& a, const Slot& b) {
    if (++comparisons % (1 << 20) == 0) checkpoint();
    return sorted_before(*this, a, *this, b);
  };
  sort_by_bytes(slots, 56, [&](std::span<Slot> few) {
    for (const Slot& slot : few) prefetch_sorted(slot);
    std::sort(few.begin(), few.end(), before);
  });
  return slots;
}

void Counts::prefetch_sorted(const Slot& slot) const {
  if (slot.key.high & kSortedLong) __builtin_prefetch(&long_[slot.key.high >> 8]);
}

std::string_view Counts::sorted_text(const Slot& slot, Key& scratch) const {
  if (slot.key.high & kSortedLong) return text_of({{0, kLong | slot.key.high >> 8}, 0});
  scratch = {__builtin_bswap64(slot.key.low), __builtin_bswap64(slot.key.high)};
  return {reinterpret_cast<const char*>(&scratch), slot.key.high & 0xFF};
}

}  // namespace bytemill
