#include "encode/output.hpp"

#include <stdexcept>

#include "base/spares.hpp"

namespace bytemill {
namespace {

// The C library itself reuses smaller blocks.
constexpr size_t kLeastRecycled = 16 << 20, kMostRecycled = 128 << 20;
// It is never destroyed, since a daemon thread may outlive the statics.
Spares<Buffer<char>>& recycled = *new Spares<Buffer<char>>(1);

}  // namespace

void Output::recycle(std::unique_ptr<Buffer<char>> ids) noexcept {
  if (ids->capacity() >= kLeastRecycled && ids->capacity() <= kMostRecycled) recycled.keep(ids);
}

void Output::reserve(size_t ids) {
  if (ids * width_ <= memory_.size()) return;
  std::unique_lock lock(moving_);
  const bool was_lent = is_lent();
  const size_t size = std::max(ids * width_, memory_.size() + memory_.size() / 2);
  if (was_lent && size >= kLeastRecycled) {
    if (const auto used = recycled.take()) owned_ = std::move(*used);
  }
  owned_.set_capacity(size);
  prefer_huge_pages(owned_.data(), owned_.capacity());
  if (was_lent) std::ranges::copy(memory_, owned_.data());
  memory_ = {owned_.data(), owned_.capacity()};
}

// Results are placed in order, but copied without the lock, so that threads copy side by side.
void Output::add(size_t task, Encoded& encoded) {
  std::unique_lock lock(order_);
  std::swap(early_[task], encoded);
  if (!spare_.empty()) {
    encoded = std::move(spare_.back());
    spare_.pop_back();
  }
  while (auto next = early_.extract(turn_)) {
    Encoded& result = next.mapped();
    const size_t start = size_;
    for (const int64_t end : result.ends) offsets.push_back(start + end);
    size_ += result.ids.size;
    reserve(size_);
    ++turn_;
    const Range fresh = claim_fresh();
    lock.unlock();
    copy(result, start, fresh);
    result.clear();
    lock.lock();
    if (encoded.ids.capacity() == 0) {
      encoded = std::move(result);
    } else {
      spare_.push_back(std::move(result));
    }
  }
}

// Two threads that touch a new huge page together would each clear one. So in a large output, one thread
// touches it, a page ahead of the ids.
Range Output::claim_fresh() {
  const size_t base = reinterpret_cast<uintptr_t>(memory_.data());
  size_t end = size_ * width_;
  if (end > kHugePage)
    end = std::min(memory_.size(), ((base + end + kHugePage) | (kHugePage - 1)) + 1 - base);
  if (is_lent() || end <= touched_) return {};
  return {std::exchange(touched_, end), end};
}

void Output::copy(const Encoded& encoded, size_t start, Range fresh) {
  std::shared_lock lock(moving_);
  const std::span ids(encoded.ids.data(), encoded.ids.size);
  if (width_ == 0 || ids.empty()) return;
  char* to = memory_.data() + start * width_;
  populate(memory_.data() + fresh.start, fresh.end - fresh.start);
  if (width_ == 4) std::memcpy(to, ids.data(), ids.size_bytes());
  if (width_ == 2) std::ranges::copy(ids, reinterpret_cast<uint16_t*>(to));
}

size_t Output::claim(size_t ids, std::span<const int64_t> ends) {
  for (const int64_t end : ends) offsets.push_back(size_ + end);
  reserve(size_ + ids);
  return std::exchange(size_, size_ + ids);
}

void Output::fill(size_t start, std::span<const uint32_t> ids) {
  std::shared_lock lock(moving_);
  if (width_ != 4 || (start + ids.size()) * 4 > memory_.size()) throw std::out_of_range("no such places");
  uint32_t* const to = reinterpret_cast<uint32_t*>(memory_.data()) + start;
  // A huge page at a time, which is then still in the cache from being cleared.
  for (size_t done = 0, count; done < ids.size(); done += count) {
    count = std::min(ids.size() - done, (kHugePage - reinterpret_cast<uintptr_t>(to + done) % kHugePage) / 4);
    populate(to + done, count * 4);
    std::copy_n(ids.data() + done, count, to + done);
  }
}

void count_uses(std::span<const uint32_t> ids, std::span<int64_t> uses) {
  for (const uint32_t id : ids) {
    if (id >= uses.size()) throw std::out_of_range("an id lies outside the vocabulary");
    ++uses[id];
  }
}

void Output::rewind(size_t texts) {
  keep(offsets.at(texts));
  offsets.resize(texts + 1);
}

void Output::keep(size_t ids) {
  size_ = std::min(size_, ids);
  early_.clear();
}

Buffer<char> Output::take_ids() {
  owned_.size = size_ * width_;
  owned_.set_capacity(owned_.size);
  memory_ = {};
  touched_ = 0;
  return std::move(owned_);
}

}  // namespace bytemill
