// The bytes that each token adds to decoded text, and the loops that join them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace bytemill {

// Thrown for an id that is no token.
struct UnknownId {};

// What joining some ids will give.
struct Extent {
  size_t size = 0;
  // A token that spells nothing stands inside a character, which byte fallback does not allow.
  bool interrupted = false;
};

class Spellings {
 public:
  enum Flag : uint8_t { kKnown = 1, kSpecial = 2, kPassesOn = 4 };

  // Token i is data[starts[i]:ends[i]]. Throws std::invalid_argument if that is out of bounds.
  Spellings(std::string_view data, std::span<const uint32_t> starts, std::span<const uint32_t> ends,
            std::span<const uint8_t> flags);

  std::string_view spelling(uint64_t id) const;
  bool has(uint64_t id, Flag flag) const { return flags_[clamp(id)] & flag; }

  // The size of ids[begin:end], joined. It may look at the id after them.
  template <class Id>
  Extent measure(std::span<const Id> ids, size_t begin, size_t end, bool skip_special) const;

  // Fills `out`, which has the measured size. Stays within it even if the ids have changed since.
  template <class Id>
  void write(std::span<const Id> ids, bool skip_special, std::span<char> out) const;

  // Whether the ids, joined, are the text. `scratch` is only there to be used again.
  bool spell(std::span<const uint32_t> ids, std::string_view text, std::string& scratch) const;

  // Sets mask[i] if token i overlaps a span. The tokens start at byte `place`, and `edges` has the start and
  // the end of each span, in order.
  void mark(std::span<const uint32_t> ids, int64_t place, std::span<const int64_t> edges, bool* mask) const;

 private:
  static constexpr size_t kSlot = 16;
  static constexpr size_t kAhead = 128;
  struct alignas(kSlot) Slot : std::array<char, kSlot> {};
  struct Range {
    uint32_t start, size;
  };

  // Every table has one more row than there are ids, which stands for all ids out of range.
  size_t clamp(uint64_t id) const { return id < count_ ? id : count_; }
  std::string_view visible(uint64_t id, bool skip_special) const;

  size_t count_;
  std::string data_;
  std::vector<Range> ranges_;
  std::vector<uint8_t> flags_;
  // The first bytes of each token, so that one fixed-size copy writes most.
  std::vector<Slot> slots_;
  // Sizes with special tokens kept, and skipped. 0 means "ask visible()": empty, very long or unknown.
  std::array<std::vector<uint8_t>, 2> sizes_;
};

}  // namespace bytemill
