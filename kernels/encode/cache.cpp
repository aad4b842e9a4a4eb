#include "encode/cache.hpp"

#include "base/fork.hpp"

namespace bytemill {
namespace {

constexpr size_t kClaim = 32 << 10;

ForkSafeMutex replacing;

}  // namespace

Table::Table(size_t bytes, size_t number)
    : number(number),
      index_size_(std::bit_floor(std::max<size_t>(64, bytes / 16))),
      log_size_(std::clamp<size_t>(bytes - std::min(bytes, index_size_), 2 * kClaim, kGrain << kPlaceBits)),
      mask_(index_size_ / sizeof(Slot) - kWays),
      index_(Pages::scattered(index_size_)),
      log_(Pages::scattered(log_size_)) {
  populate(index_.as<void>(), index_size_);
}

const Entry* Table::insert(const Entry& entry, uint64_t hash, std::string_view segment,
                           std::span<char>& claimed) {
  const bool spills = entry.value.count() == Payload::kSpilled;
  const auto ids = spills ? entry.value.spilled() : std::span<const uint32_t>();
  const size_t text = entry.key.is_short() ? 0 : segment.size();
  const size_t size = (sizeof entry + ids.size_bytes() + text + kGrain - 1) / kGrain * kGrain;
  if (size > claimed.size()) {
    if (size > kClaim) return nullptr;
    const size_t offset = used_.fetch_add(kClaim, std::memory_order_relaxed);
    if (offset + kClaim > log_size_) return nullptr;
    claimed = {log_.as<char>() + offset, kClaim};
    populate(claimed.data(), kClaim);
  }
  Entry* kept = new (claimed.data()) Entry(entry);
  if (spills) {
    auto* copy = reinterpret_cast<uint32_t*>(kept + 1);
    std::memcpy(std::copy(ids.begin(), ids.end(), copy), segment.data(), text);
    kept->value = Payload::spill({copy, ids.size()});
  }
  const uint32_t place = (claimed.data() - log_.as<char>()) / kGrain;
  claimed = claimed.subspan(size);

  // The slot with the same tag, or else a free one, or else any. A race loses an entry, and nothing more.
  Slot* slots = view().bucket(hash);
  size_t way = place / 2 % kWays;
  for (size_t i = kWays; i-- > 0;) {
    const uint32_t slot = slots[i].load(std::memory_order_relaxed);
    way = ((slot == 0) | ((slot ^ tag(hash)) >> kPlaceBits == 0)) ? i : way;
  }
  slots[way].store(tag(hash) | place, std::memory_order_release);
  return kept;
}

void Cache::refresh(std::shared_ptr<Table>& table) {
  std::lock_guard lock(replacing);
  if (!table_ || table_->full()) table_ = std::make_shared<Table>(bytes_, table_ ? table_->number + 1 : 1);
  table = table_;
}

}  // namespace bytemill
