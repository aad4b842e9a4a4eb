// The ids of a batch, gathered in order from the threads that make them.
#pragma once

#include <map>
#include <mutex>

#include "base/shared_mutex.hpp"
#include "encode/worker.hpp"

namespace bytemill {

class Output {
 public:
  // Ids take `width` bytes, 2 or 4; with 0 they are only counted. They go to `lent` for as long as they fit.
  explicit Output(size_t width, std::span<char> lent = {}) : width_(width), memory_(lent) {}

  void reserve(size_t ids);
  // Begins a batch, whose tasks are numbered from 0.
  void begin() { turn_ = 0; }
  // Takes a task's result, and leaves an empty one. One that is early waits for those before it.
  void add(size_t task, Encoded& encoded);

  // For ids that were made elsewhere. One thread claims their places in order, for texts that end at `ends`
  // among them, and gets where they start. Any thread then fills those places, by `write` or, with a width of
  // 4, by `fill`.
  size_t claim(size_t ids, std::span<const int64_t> ends);
  void fill(size_t start, std::span<const uint32_t> ids);

  // Forgets all but the first texts, or the first ids, after a batch that failed.
  void rewind(size_t texts);
  void keep(size_t ids);

  // Calls `fill` with a pointer of the ids' type to claimed places, unless the ids are only counted.
  void write(size_t start, auto fill) {
    std::shared_lock lock(moving_);
    if (width_ == 2) fill(reinterpret_cast<uint16_t*>(memory_.data()) + start);
    if (width_ == 4) fill(reinterpret_cast<uint32_t*>(memory_.data()) + start);
  }

  size_t size() const { return size_; }
  // Only with a width of 4.
  std::span<const uint32_t> ids() const { return {reinterpret_cast<uint32_t*>(memory_.data()), size_}; }
  std::span<const char> bytes() const { return memory_.first(size_ * width_); }
  size_t capacity() const { return memory_.size() / std::max<size_t>(1, width_); }
  bool is_lent() const { return !owned_.data(); }
  Buffer<char> take_ids();
  // Frees what `take_ids` gave. One large block is kept for the next output, which then needs no fresh pages.
  static void recycle(std::unique_ptr<Buffer<char>> ids) noexcept;

  std::vector<int64_t> offsets{0};  // where each text starts, and the last one ends
  // For a chained model, what a text that is resumed brings along, and then what an unfinished one leaves.
  std::optional<Carry> carry;

 private:
  Range claim_fresh();
  void copy(const Encoded& encoded, size_t start, Range fresh);

  const size_t width_;
  size_t size_ = 0, touched_ = 0;  // in ids, and in bytes

  std::mutex order_;  // guards the offsets, the sizes and these three
  size_t turn_ = 0;
  std::map<size_t, Encoded> early_;
  std::vector<Encoded> spare_;

  SharedMutex moving_;  // shared while ids are copied, and exclusive while they move
  std::span<char> memory_;
  Buffer<char> owned_;
};

// Adds one to `uses` for each of the ids.
void count_uses(std::span<const uint32_t> ids, std::span<int64_t> uses);

}  // namespace bytemill
