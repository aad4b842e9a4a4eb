// The loops that gain from vectors. generic.hpp has them, and each instruction set compiles that once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace bytemill {

struct Ids;
struct MergeTable;
struct Misses;
struct Packing;
struct Payload;
template <class Value>
class Recent;
struct Rules;
struct Tile;
struct Words;

struct Loops {
  std::string_view name;

  // Tries up to `blocks` blocks of 64 windows, until one has a match. Returns how many it tried.
  size_t (*find)(const Rules& rules, const uint8_t* text, size_t blocks, uint64_t& last_mask);
  // Stores i + 1 for each of the `windows` positions from `start` at which a rule matches, or i + 2 for a
  // late rule, and counts them.
  size_t (*cut)(const Rules& rules, const uint8_t* text, size_t start, size_t windows, uint16_t* cuts);
  // Gives the recent segments their payloads, and lists the others.
  void (*look_up)(const Tile& tile, const Recent<Payload>& recent, Payload* payloads, Misses& misses);
  // Adds one to the count of each recent segment, and lists the others.
  void (*count)(const Tile& tile, Recent<uint64_t>& recent, Misses& misses);
  void (*emit)(const Payload* payloads, size_t count, const Packing& packing, Ids& ids);
  // Merges all the short words.
  void (*merge)(const MergeTable& table, Words& words);
};

// The best that this processor runs, or those that BYTEMILL_SIMD names. Throws LimitError for a wrong name.
const Loops& loops();

}  // namespace bytemill
