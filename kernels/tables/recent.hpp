// One thread's table of the short segments that it saw last.
#pragma once

#include <span>

#include "base/memory.hpp"
#include "tables/key.hpp"
#include "tables/tile.hpp"

namespace bytemill {

// A segment has one place here, and takes it from whichever was there. The table is small enough for the
// processor's caches; a read from a large one costs five times as much. The vector loops compute places.
template <class Value>
class Recent {
 public:
  struct alignas(16) Entry {
    Key key;
    Value value;
  };
  static constexpr size_t kSize = 1 << 16;
  // A place is an entry's offset in bytes, and any hash ANDed with this is one.
  static constexpr uint32_t kPlaces = (kSize - 1) * sizeof(Entry);

  // No segment has this key: 0xFF is not UTF-8, and padding goes on to the end.
  static constexpr Entry kEmpty{{0xFF, 0}, {}};

  Recent() : pages_(Pages::scattered(kSize * sizeof(Entry))) {
    populate(entries().data(), entries().size_bytes());
    clear();
  }

  std::span<Entry, kSize> entries() const { return std::span<Entry, kSize>(pages_.as<Entry>(), kSize); }
  void clear() { std::ranges::fill(entries(), kEmpty); }

  // Loops take a copy of this, which the compiler keeps in a register.
  struct View {
    char* start;
    Entry& operator[](size_t place) const { return *reinterpret_cast<Entry*>(start + place); }
  };
  View view() const { return {pages_.as<char>()}; }

 private:
  Pages pages_;
};

// The segments of a tile that are not in the table.
struct Misses {
  size_t count;
  uint16_t segments[Tile::kSize + 64];
  uint32_t places[Tile::kSize + 2 * Tile::kRun];  // for every segment of the tile, missed or not
};

}  // namespace bytemill
