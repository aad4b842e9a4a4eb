#include "encode/output.hpp"

namespace bytemill {

void Output::reserve(size_t ids) {
  if (ids * width_ <= memory_.size()) return;
  std::unique_lock lock(moving_);
  const bool was_lent = is_lent();
  owned_.set_capacity(std::max(ids * width_, memory_.size() + memory_.size() / 2));
  prefer_huge_pages(owned_.data(), owned_.capacity());
  if (was_lent) std::ranges::copy(memory_, owned_.data());
  memory_ = {owned_.data(), owned_.capacity()};
}

void Output::add(size_t task, Encoded& encoded) {
  std::unique_lock lock(order_);
  std::swap(early_[task], encoded);
  if (!spare_.empty()) encoded = std::move(spare_.back()), spare_.pop_back();
  while (auto next = early_.extract(turn_)) {
    Encoded& result = next.mapped();
    const size_t start = size_;
    for (const int64_t end : result.ends) offsets.push_back(start + end);
    reserve(size_ += result.ids.size);
    ++turn_;
    lock.unlock();
    copy(result, start);
    result.clear();
    lock.lock();
    if (encoded.ids.capacity() == 0) {
      encoded = std::move(result);
    } else {
      spare_.push_back(std::move(result));
    }
  }
}

void Output::copy(const Encoded& encoded, size_t start) {
  std::shared_lock lock(moving_);
  const std::span ids(encoded.ids.data(), encoded.ids.size);
  if (width_ == 0 || ids.empty()) return;
  char* to = memory_.data() + start * width_;
  if (!is_lent()) populate(to, ids.size() * width_);
  if (width_ == 4) std::memcpy(to, ids.data(), ids.size_bytes());
  if (width_ == 2) std::ranges::copy(ids, reinterpret_cast<uint16_t*>(to));
}

void Output::rewind(size_t texts) {
  size_ = offsets.at(texts);
  offsets.resize(texts + 1);
  early_.clear();
}

Buffer<char> Output::take_ids() {
  owned_.set_capacity(owned_.size = size_ * width_);
  memory_ = {};
  return std::move(owned_);
}

}  // namespace bytemill
