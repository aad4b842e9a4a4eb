// Memory that costs nothing until it is touched. First touches are dear, so buffers are kept and reused.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <new>
#include <utility>

namespace bytemill {

constexpr size_t kHugePage = 2 << 20;

// Hints to the system, which change no content.
void prefer_huge_pages(void* start, size_t size);
void populate(void* start, size_t size);  // one call is cheaper than a fault for each page

// Zeroed pages of their own, which go back to the system with it.
class Pages {
 public:
  explicit Pages(size_t size);
  // For a table that is read at random: huge pages, unless most of one would go to waste.
  static Pages scattered(size_t size);
  Pages(Pages&& other) noexcept { *this = std::move(other); }
  Pages& operator=(Pages&& other) noexcept;
  ~Pages();

  template <class T>
  T* as() const {
    return static_cast<T*>(start_);
  }

 private:
  void *mapping_ = nullptr, *start_ = nullptr;
  size_t mapped_ = 0;
};

// A vector that loops write into directly, and that leaves new room uninitialized.
template <class T>
struct Buffer {
  size_t size = 0;

  Buffer() = default;
  Buffer(Buffer&& other) noexcept { *this = std::move(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    std::swap(size, other.size);
    std::swap(data_, other.data_);
    std::swap(capacity_, other.capacity_);
    return *this;
  }
  ~Buffer() { std::free(data_); }

  T* data() const { return data_; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size; }
  T& operator[](size_t index) const { return data_[index]; }
  size_t capacity() const { return capacity_; }

  // The end, with space for `count` more after it.
  T* room(size_t count) {
    if (capacity_ - size < count) [[unlikely]] {
      set_capacity(std::max(size + count, capacity_ + capacity_ / 2));
    }
    return data_ + size;
  }
  void set_end(const T* end) { size = end - data_; }
  void push(T value) {
    *room(1) = value;
    ++size;
  }
  void append(const T* values, size_t count) { set_end(std::copy_n(values, count, room(count))); }

  void set_capacity(size_t capacity) {
    void* moved = std::realloc(data_, std::max<size_t>(1, capacity) * sizeof(T));
    if (!moved) throw std::bad_alloc();
    data_ = static_cast<T*>(moved);
    capacity_ = capacity;
  }

 private:
  T* data_ = nullptr;
  size_t capacity_ = 0;
};

struct Ids : Buffer<uint32_t> {};

}  // namespace bytemill
