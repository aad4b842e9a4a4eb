#include "decode/spellings.hpp"

#include <algorithm>
#include <cstring>
#include <stdexcept>

namespace bytemill {

Spellings::Spellings(std::string_view data, std::span<const uint32_t> starts, std::span<const uint32_t> ends,
                     std::span<const uint8_t> flags)
    : count_(flags.size()), data_(data), ranges_(count_ + 1), flags_(count_ + 1), slots_(count_ + 1) {
  if (starts.size() != count_ || ends.size() != count_) throw std::invalid_argument("sizes differ");
  for (auto& sizes : sizes_) sizes.resize(count_ + 1);
  for (size_t id = 0; id < count_; ++id) {
    if (!(flags[id] & kKnown)) continue;
    if (starts[id] > ends[id] || ends[id] > data.size()) throw std::invalid_argument("token out of bounds");
    const uint32_t size = ends[id] - starts[id];
    ranges_[id] = {starts[id], size};
    flags_[id] = flags[id];
    data.copy(slots_[id].data(), std::min<size_t>(size, kSlot), starts[id]);
    sizes_[false][id] = size <= UINT8_MAX ? size : 0;
    sizes_[true][id] = flags[id] & kSpecial ? 0 : sizes_[false][id];
  }
}

std::string_view Spellings::spelling(uint64_t id) const {
  if (!has(id, kKnown)) throw UnknownId{};
  return visible(id, false);
}

std::string_view Spellings::visible(uint64_t id, bool skip_special) const {
  const Range range = ranges_[clamp(id)];
  return {data_.data() + range.start, skip_special && has(id, kSpecial) ? 0 : range.size};
}

template <class Id>
Extent Spellings::measure(std::span<const Id> ids, size_t begin, size_t end, bool skip_special) const {
  const uint8_t* sizes = sizes_[skip_special].data();
  size_t total = 0;
  bool interrupted = false;
  for (size_t i = begin; i < end; ++i) {
    size_t size = sizes[clamp(ids[i])];
    if (size == 0) [[unlikely]] {
      if (!has(ids[i], kKnown)) throw UnknownId{};
      size = visible(ids[i], skip_special).size();
      if (size == 0 && i + 1 < ids.size()) interrupted |= (slots_[clamp(ids[i + 1])][0] & 0xC0) == 0x80;
    }
    total += size;
  }
  return {total, interrupted};
}

template <class Id>
void Spellings::write(std::span<const Id> ids, bool skip_special, std::span<char> out) const {
  // Copied, since a store through char* might change any member as far as the compiler knows.
  const uint8_t* sizes = sizes_[skip_special].data();
  const Slot* slots = slots_.data();
  const size_t count = count_;
  char* next = out.data();
  size_t room = out.size();
  for (size_t i = 0; i < ids.size(); ++i) {
    // A large vocabulary's slots do not fit the processor's own cache.
    if (i + kAhead < ids.size()) __builtin_prefetch(slots + std::min<uint64_t>(ids[i + kAhead], count));
    const size_t row = std::min<uint64_t>(ids[i], count);
    size_t size = sizes[row];
    if (size - 1 < kSlot && room >= kSlot) [[likely]] {
      std::memcpy(next, &slots[row], kSlot);
    } else {
      size = visible(row, skip_special).copy(next, room);
    }
    next += size;
    room -= size;
  }
}

bool Spellings::spell(std::span<const uint32_t> ids, std::string_view text, std::string& scratch) const {
  if (measure(ids, 0, ids.size(), false).size != text.size()) return false;
  if (scratch.size() < text.size()) scratch.resize(text.size());
  write(ids, false, {scratch.data(), text.size()});
  return scratch.starts_with(text);
}

void Spellings::mark(std::span<const uint32_t> ids, int64_t place, std::span<const int64_t> edges,
                     bool* mask) const {
  const uint8_t* sizes = sizes_[false].data();
  const auto size_of = [&](uint32_t id) -> int64_t {
    const size_t size = sizes[clamp(id)];
    return size ? size : visible(id, false).size();
  };
  size_t i = 0;
  for (size_t edge = 0; edge + 1 < edges.size(); edge += 2) {
    while (i < ids.size() && place + size_of(ids[i]) <= edges[edge]) place += size_of(ids[i++]);
    const size_t first = i;
    while (i < ids.size() && place < edges[edge + 1]) place += size_of(ids[i++]);
    std::fill(mask + first, mask + i, true);
  }
}

template Extent Spellings::measure(std::span<const uint16_t>, size_t, size_t, bool) const;
template Extent Spellings::measure(std::span<const uint32_t>, size_t, size_t, bool) const;
template Extent Spellings::measure(std::span<const int64_t>, size_t, size_t, bool) const;
template void Spellings::write(std::span<const uint16_t>, bool, std::span<char>) const;
template void Spellings::write(std::span<const uint32_t>, bool, std::span<char>) const;
template void Spellings::write(std::span<const int64_t>, bool, std::span<char>) const;

}  // namespace bytemill
