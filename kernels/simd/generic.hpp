// The vector loops, written once. The including file defines BYTEMILL_TARGET, and gives `Simd`:
//
//   hits(rules, p)              for each of the 64 windows from p, a byte with a bit for each matching rule
//   any_of(hits, bits)          a bit for each window at which one of those rules matches
//   any_between(p, low, high)   whether any of the 64 bytes from p is in that range
//   positions<N>(mask, base, out)  stores base + i for each set bit i below N, and may store up to N values
//   hash(key)                   32 bits for the recent table, where a collision costs only a miss
//   matching(a, b)              0xFFFF if two keys are equal, and else less
//   unmatched(matches)          a bit for each of 32 such values that is not 0xFFFF
//   unpack(payload, packing, out)  stores the payload's ids, and may store up to 8
//   lowest<N>(ranks, count)     the least of ranks[i] << 6 | i below `count`, reading N ranks
#pragma once

#include "base/checkpoint.hpp"
#include "simd/loops.hpp"
#include "tables/payload.hpp"
#include "tables/recent.hpp"
#include "tables/rules.hpp"
#include "tables/tile.hpp"
#include "tables/words.hpp"

namespace bytemill {
namespace {

template <class Simd>
struct Generic {
  BYTEMILL_TARGET static size_t find(const Rules& rules, const uint8_t* text, size_t blocks,
                                     uint64_t& last_mask) {
    size_t tried = 0;
    uint64_t mask;
    do {
      const uint8_t* block = text + 64 * tried++;
      mask = Simd::any_between(block, rules.least_first, rules.greatest_first)
                 ? Simd::any_of(Simd::hits(rules, block), ~rules.late)
                 : 0;
    } while (!mask && tried < blocks);
    last_mask = mask;
    return tried;
  }

  BYTEMILL_TARGET static size_t cut(const Rules& rules, const uint8_t* text, size_t start, size_t windows,
                                    uint16_t* cuts) {
    size_t count = 0;
    uint64_t carry = 0;
    for (size_t at = start, end = start + windows; at < end; at += 64) {
      const auto hits = Simd::hits(rules, text + at);
      const uint64_t late = Simd::any_of(hits, rules.late);
      uint64_t mask = Simd::any_of(hits, ~rules.late) | late << 1 | carry;
      carry = late >> 63;
      if (end - at < 64) mask &= (uint64_t{1} << (end - at)) - 1;
      Simd::template positions<64>(mask, at + 1, cuts + count);
      count += std::popcount(mask);
    }
    return count;
  }

  // Returns the key of a segment, notes its place, and moves `start` to its end.
  template <class Value>
  BYTEMILL_TARGET [[gnu::always_inline]] static Bytes16 fetch(const Tile& tile, size_t segment, size_t& start,
                                                              typename Recent<Value>::View table,
                                                              Misses& misses) {
    const size_t end = tile.bounds[segment + 1];
    const Bytes16 key = padded(tile.bytes + start, end - start);
    const size_t place = Simd::hash(key) & Recent<Value>::kPlaces;
    __builtin_prefetch(&table[place]);
    misses.places[segment] = place;
    start = end;
    return key;
  }

  // Calls visit(segment, value, same) with the entry in each segment's place. While one run of segments is
  // compared, the entries of the next are fetched.
  template <class Value, class Visit>
  BYTEMILL_TARGET static void compare(const Tile& tile, const Recent<Value>& recent, Misses& misses,
                                      Visit visit) {
    constexpr size_t kRun = Tile::kRun;
    const auto table = recent.view();
    const size_t count = tile.count;
    Bytes16 keys[kRun];
    size_t start = 0;
    for (size_t i = 0; i < std::min(count, kRun); ++i) keys[i] = fetch<Value>(tile, i, start, table, misses);

    size_t missed = 0, first = 0;
    uint16_t matches[kRun];
    for (; first + kRun <= count; first += kRun) {
#pragma GCC unroll 32
      for (size_t i = 0; i < kRun; ++i) {
        auto& entry = table[misses.places[first + i]];
        matches[i] = Simd::matching(keys[i], load<Bytes16>(&entry.key));
        visit(first + i, entry.value, matches[i] == 0xFFFF);
        keys[i] = fetch<Value>(tile, first + kRun + i, start, table, misses);
      }
      // Without this, GCC moves stores out of the loop, and saves every address and value on the stack for
      // it.
      __atomic_signal_fence(__ATOMIC_SEQ_CST);
      const uint32_t mask = Simd::unmatched(matches);
      Simd::template positions<kRun>(mask, first, misses.segments + missed);
      missed += std::popcount(mask);
    }
    for (size_t i = 0; first + i < count; ++i) {
      auto& entry = table[misses.places[first + i]];
      const bool same = Simd::matching(keys[i], load<Bytes16>(&entry.key)) == 0xFFFF;
      visit(first + i, entry.value, same);
      misses.segments[missed] = first + i;
      missed += !same;
    }
    misses.count = missed;
  }

  BYTEMILL_TARGET static void look_up(const Tile& tile, const Recent<Payload>& recent, Payload* payloads,
                                      Misses& misses) {
    compare(tile, recent, misses, [=](size_t i, const Payload& found, bool) { payloads[i] = found; });
  }

  BYTEMILL_TARGET static void count(const Tile& tile, Recent<uint64_t>& recent, Misses& misses) {
    compare(tile, recent, misses, [](size_t, uint64_t& found, bool same) { found += same; });
  }

  BYTEMILL_TARGET static void emit(const Payload* payloads, size_t count, const Packing& shared, Ids& ids) {
    const Packing packing = shared;
    uint32_t* out = ids.room(8 * count);
#pragma GCC unroll 4
    for (size_t i = 0; i < count; ++i) {
      const Payload& payload = payloads[i];
      if (const size_t size = payload.count(); size != Payload::kSpilled) [[likely]] {
        Simd::unpack(payload, packing, out);
        out += size;
      } else {
        const std::span<const uint32_t> spilled = payload.spilled();
        ids.set_end(out);
        out = std::copy(spilled.begin(), spilled.end(), ids.room(spilled.size() + 8 * (count - i)));
      }
    }
    ids.set_end(out);
  }

  // Keeps the words that have a merge left, and notes the best of each.
  template <size_t kLanes>
  BYTEMILL_TARGET static void choose(Words& words, Buffer<uint32_t>& list) {
    const uint32_t* ranks = words.ranks.data();
    Word* all = words.words.data();
    uint32_t* kept = list.data();
    for (const uint32_t index : list) {
      Word& word = all[*kept = index];
      word.best = Simd::template lowest<kLanes>(ranks + word.start, word.size);
      kept += word.best < kNoToken << 6;
    }
    list.set_end(kept);
  }

  // Makes each word's best merge, and lists the two pairs that it leaves.
  BYTEMILL_TARGET static Probe* join(const MergeTable::View table, Words& words, const Buffer<uint32_t>& list,
                                     Probe* probes) {
    uint32_t *symbols = words.symbols.data(), *ranks = words.ranks.data();
    Word* all = words.words.data();
    for (const uint32_t index : list) {
      Word& word = all[index];
      uint32_t* symbol = symbols + word.start;
      const uint32_t at = word.best % 64;
      const uint64_t alive = word.alive, above = alive & ~uint64_t{1} << at;
      const uint32_t right = std::countr_zero(above), next = std::countr_zero(above & (above - 1));
      const uint32_t previous = 63 ^ std::countl_zero((alive & ((uint64_t{1} << at) - 1)) | 1);
      const uint32_t result = table.result(word.best / 64, symbol[at], word.last_right = symbol[right]);
      word.alive = alive ^ uint64_t{1} << right;
      --word.count;
      symbol[at] = result;
      symbol[right] = ranks[word.start + right] = kNoToken;
      *probes++ = {table.pair(symbol[previous], result), 0, uint32_t(word.start + previous)};
      *probes++ = {table.pair(result, symbol[next]), 0, uint32_t(word.start + at)};
    }
    return probes;
  }

  BYTEMILL_TARGET static void rank(const MergeTable::View table, std::span<Probe> probes, uint32_t* ranks) {
#pragma GCC unroll 2
    for (Probe& probe : probes) __builtin_prefetch(table.slots + (probe.slot = table.slot(probe.pair)));
#pragma GCC unroll 2
    for (const Probe& probe : probes) ranks[probe.position] = table.rank_in(probe.slot, probe.pair);
  }

  BYTEMILL_TARGET static void rank_all(const MergeTable::View table, const uint32_t* symbols, size_t count,
                                       uint32_t* ranks) {
    const auto pair = [&](size_t i) { return table.pair(symbols[i], symbols[i + 1]); };
    for (size_t first = 0; first < count; first += 256) {
      const size_t end = std::min(count, first + 256);
#pragma GCC unroll 2
      for (size_t i = first; i < end; ++i) __builtin_prefetch(table.slots + (ranks[i] = table.slot(pair(i))));
#pragma GCC unroll 2
      for (size_t i = first; i < end; ++i) ranks[i] = table.rank_in(ranks[i], pair(i));
    }
  }

  // Each round makes one merge in every word, so that the table reads of different words overlap.
  BYTEMILL_TARGET static void merge(const MergeTable& merges, Words& words) {
    const MergeTable::View table = merges.view();
    words.ranks.room(words.symbols.size + 64);
    rank_all(table, words.symbols.data(), words.symbols.size - 1, words.ranks.data());
    Probe* const probes = words.probes.room(2 * words.words.size);
    while (true) {
      choose<8>(words, words.by_size[0]);
      choose<16>(words, words.by_size[1]);
      choose<32>(words, words.by_size[2]);
      choose<64>(words, words.by_size[3]);
      Probe* end = probes;
      for (const Buffer<uint32_t>& list : words.by_size) end = join(table, words, list, end);
      if (end == probes) return;
      rank(table, {probes, end}, words.ranks.data());
      if (end - probes > 1 << 16) checkpoint();
    }
  }

  static constexpr Loops named(std::string_view name) {
    return {name, find, cut, look_up, count, emit, merge};
  }
};

// Parts of `Simd` for instruction sets with nothing better.
struct Plain {
  BYTEMILL_TARGET static bool any_between(const uint8_t* p, uint8_t low, uint8_t high) {
    Bytes16 inside{};
    for (int i = 0; i < 64; i += 16) inside |= Bytes16(load<Bytes16>(p + i) - low <= uint8_t(high - low));
    return std::bit_cast<Key>(inside) != Key{};
  }

  BYTEMILL_TARGET static uint32_t hash(Bytes16 bytes) {
    const Key key = std::bit_cast<Key>(bytes);
    return (key.low ^ std::rotl(key.high, 28)) * 0x9E3779B97F4A7C15 >> 43;
  }

  BYTEMILL_TARGET static uint16_t matching(Bytes16 a, Bytes16 b) {
    return -(std::bit_cast<Key>(a ^ b) == Key{});
  }

  BYTEMILL_TARGET static uint32_t unmatched(const uint16_t* matches) {
    uint32_t mask = 0;
    for (int i = 0; i < 32; ++i) mask |= uint32_t{matches[i] != 0xFFFF} << i;
    return mask;
  }

  template <size_t kBits>
  BYTEMILL_TARGET static void positions(uint64_t mask, uint16_t base, uint16_t* out) {
    // The positions of the bits of each byte, as eight 16-bit lanes: 0b101 gives 0, 2, 0, 0, ...
    static constexpr auto kLanes = [] {
      std::array<std::array<uint16_t, 8>, 256> lanes{};
      for (unsigned byte = 0; byte < 256; ++byte) {
        for (unsigned bits = byte, i = 0; bits; bits &= bits - 1) lanes[byte][i++] = std::countr_zero(bits);
      }
      return lanes;
    }();
    using Vector [[gnu::vector_size(16)]] = uint16_t;
    for (uint16_t shift = 0; shift < kBits; shift += 8) {
      const uint8_t byte = mask >> shift;
      const Vector places = load<Vector>(&kLanes[byte]) + uint16_t(base + shift);
      std::memcpy(out, &places, sizeof places);
      out += std::popcount(byte);
    }
  }

  template <size_t kLanes>
  BYTEMILL_TARGET static uint32_t lowest(const uint32_t* ranks, uint32_t count) {
    uint32_t best = UINT32_MAX;
    for (uint32_t i = 0; i < count; ++i) best = std::min(best, ranks[i] << 6 | i);
    return best;
  }
};

}  // namespace
}  // namespace bytemill
