// One thread's table of the short segments that it saw last.
#pragma once

#include <span>

#include "base/memory.hpp"
#include "tables/key.hpp"

namespace bytemill {

// A segment has one place here, and takes it from whichever was there. The table is small enough for the
// processor's caches; a read from a large one costs five times as much.
template <class Value>
class Recent {
 public:
  struct alignas(16) Entry {
    Key key;
    Value value;
  };
  static constexpr int kBits = 15;
  static constexpr size_t kSize = 1 << kBits;

  Recent() : pages_(Pages::scattered(kSize * sizeof(Entry))) {
    populate(entries().data(), entries().size_bytes());
  }

  std::span<Entry, kSize> entries() const { return std::span<Entry, kSize>(pages_.as<Entry>(), kSize); }
  Entry& operator[](Key key) const { return entries()[place(key)]; }
  void clear() { std::ranges::fill(entries(), Entry{}); }

  // A collision costs only a miss, so the hash need be neither strong nor secret.
  static size_t place(Key key) {
    return (key.low ^ std::rotl(key.high, 28)) * 0x9E3779B97F4A7C15 >> (64 - kBits);
  }

 private:
  Pages pages_;
};

}  // namespace bytemill
