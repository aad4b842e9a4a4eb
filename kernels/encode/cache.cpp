#include "encode/cache.hpp"

#include "text/parallel.hpp"

namespace bytemill {
namespace {

constexpr size_t kFirstSize = 256 << 10, kGrowth = 4, kClaim = 16 << 10;

ForkSafeMutex replacing;

}  // namespace

Payload Payload::spill(std::span<const uint32_t> ids) {
  const uint64_t words[2] = {reinterpret_cast<uintptr_t>(ids.data()), uint64_t{kSpilled} << 56 | ids.size()};
  return std::bit_cast<Payload>(words);
}

Packing::Packing(size_t id_limit) : width(id_limit <= 1 << 16 ? 2 : 3) {
  for (uint32_t i = 0; i < 32; ++i) {
    const uint32_t source = i / 4 * width + i % 4;
    shuffle[i] = i % 4 < width && source < 15 ? source : 0x80;
  }
}

Payload Packing::pack(std::span<const uint32_t> ids) const {
  if (ids.size() * width > 15) return Payload::spill(ids);
  Payload payload{};
  for (size_t i = 0; i < ids.size(); ++i) std::memcpy(payload.bytes + i * width, &ids[i], 4);
  payload.bytes[15] = ids.size();
  return payload;
}

Table::Table(size_t bytes, std::shared_ptr<Arena> arena)
    : size(bytes),
      arena(std::move(arena)),
      pages_(bytes + 64),
      lines{pages_.as<Entry>(), (bytes - 1) & ~size_t{63}} {
  prefer_huge_pages(lines.entries, size);
  populate(lines.entries, size);
}

const Payload* Table::find(Key key, std::string_view segment) const {
  for (const Entry& entry : std::span(lines.home(Hasher::shared()(key)), Lines::kWays)) {
    if (entry.holds(key)) {
      if (key.is_short()) return &entry.payload;
      const auto* bytes = std::to_address(entry.payload.spilled().end());
      return std::memcmp(bytes, segment.data(), segment.size()) == 0 ? &entry.payload : nullptr;
    }
    if (entry.high.load(std::memory_order_relaxed) == 0) break;
  }
  return nullptr;
}

Entry* Table::claim(Key key) {
  for (Entry& entry : std::span(lines.home(Hasher::shared()(key)), Lines::kWays)) {
    uint64_t high = entry.high.load(std::memory_order_relaxed);
    if (high == 0 && entry.high.compare_exchange_strong(high, 1, std::memory_order_relaxed)) return &entry;
    if (entry.holds(key)) break;
  }
  return nullptr;
}

bool Table::insert(Key key, std::string_view segment, Payload payload, std::span<char>& claimed) {
  const bool spills = payload.count() == Payload::kSpilled;
  const auto ids = spills ? payload.spilled() : std::span<const uint32_t>();
  const size_t text = key.is_short() ? 0 : segment.size(), record = (ids.size_bytes() + text + 3) / 4 * 4;
  if (record > claimed.size()) {
    if (record > kClaim) return false;
    const size_t offset = arena->used.fetch_add(kClaim, std::memory_order_relaxed);
    if (offset + kClaim > arena->capacity) return false;
    claimed = {arena->pages.as<char>() + offset, kClaim};
  }
  Entry* entry = claim(key);
  if (!entry) return false;
  if (spills) {
    auto* copy = reinterpret_cast<uint32_t*>(claimed.data());
    std::memcpy(std::copy(ids.begin(), ids.end(), copy), segment.data(), text);
    payload = Payload::spill({copy, ids.size()});
    claimed = claimed.subspan(record);
  }
  entry->payload = payload;
  entry->low.store(key.low, std::memory_order_relaxed);
  entry->high.store(key.high, std::memory_order_release);
  return true;
}

void Table::copy_from(const Table& smaller) {
  size_t copied = 0;
  for (const Entry& old : std::span(smaller.lines.entries, smaller.size / sizeof(Entry))) {
    const uint64_t high = old.high.load(std::memory_order_acquire);
    if (high <= 1) continue;
    const Key key{old.low.load(std::memory_order_relaxed), high};
    for (Entry& entry : std::span(lines.home(Hasher::shared()(key)), Lines::kWays)) {
      if (entry.high.load(std::memory_order_relaxed)) continue;
      entry.payload = old.payload;
      entry.low.store(key.low, std::memory_order_relaxed);
      entry.high.store(key.high, std::memory_order_relaxed);
      ++copied;
      break;
    }
  }
  count = copied;
}

void Cache::refresh(std::shared_ptr<Table>& table) {
  const auto spent = [](const Table& t) { return t.arena->used > t.arena->capacity; };
  if (table && table.get() == current_ && !table->crowded() && !spent(*table)) return;
  std::unique_lock lock(replacing, std::try_to_lock);
  if (!lock && table) return;  // another thread is at it, and the old table serves until then
  if (!lock) lock.lock();
  if (table_ && table_->crowded() && !spent(*table_) && table_->size * kGrowth <= bound_) {
    auto larger = std::make_shared<Table>(table_->size * kGrowth, table_->arena);
    larger->copy_from(*table_);
    table_ = std::move(larger);
  } else if (!table_ || table_->crowded() || spent(*table_)) {
    table_ = std::make_shared<Table>(std::bit_floor(std::clamp<size_t>(bound_, 256, kFirstSize)),
                                     std::make_shared<Arena>(bound_));
  }
  current_ = table_.get();
  table = table_;
}

}  // namespace bytemill
