// The vector loops, written once. The including file defines BYTEMILL_TARGET, and gives `Simd`:
//
//   match(rules, p)             a bit for each of the 64 windows from p at which a rule matches
//   positions(mask, base, out)  stores base + i for each set bit i, and may store up to 64 values
//   differ(a, b)                whether two vectors of 16 bytes do
//   unpack(payload, packing, out)  stores the payload's ids, and may store up to 8
//   lowest<N>(ranks, count)     the least of ranks[i] << 6 | i below `count`, reading N ranks
#pragma once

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
      mask = Simd::match(rules, text + 64 * tried++);
    } while (!mask && tried < blocks);
    last_mask = mask;
    return tried;
  }

  BYTEMILL_TARGET static size_t cut(const Rules& rules, const uint8_t* text, size_t start, size_t windows,
                                    uint16_t* cuts) {
    size_t count = 0;
    for (size_t at = start, end = start + windows; at < end; at += 64) {
      uint64_t mask = Simd::match(rules, text + at);
      if (end - at < 64) mask &= (uint64_t{1} << (end - at)) - 1;
      Simd::positions(mask, at + 1, cuts + count);
      count += std::popcount(mask);
    }
    return count;
  }

  // Calls visit(segment, value, differ) with the entry in each segment's place. While one run of segments is
  // compared, the entries of the next are fetched.
  template <class Value, class Visit>
  BYTEMILL_TARGET static size_t compare(const Tile& tile, const Recent<Value>& recent, uint16_t* missed,
                                        Visit visit) {
    constexpr size_t kRun = Tile::kRun;
    auto* const entries = recent.entries().data();
    const size_t count = tile.count;
    uint16_t paddings[kRun];
    Bytes16 keys[kRun];
    typename Recent<Value>::Entry* homes[kRun];
    const auto measure = [&](const uint16_t* bounds) {
      for (size_t i = 0; i < kRun; ++i)
        paddings[i] = 16 * std::min<uint16_t>(bounds[i + 1] - bounds[i], Key::kShort + 1);
    };
    const auto fetch = [&](const uint16_t* bounds, size_t i) {
      keys[i] = load<Bytes16>(tile.bytes + bounds[i]) | load<Bytes16>(kPadding.data() + paddings[i]);
      __builtin_prefetch(homes[i] = entries + Recent<Value>::place(std::bit_cast<Key>(keys[i])));
    };
    measure(tile.bounds);
    for (size_t i = 0; i < kRun; ++i) fetch(tile.bounds, i);

    uint8_t differs[Tile::kSize + 64];
    for (size_t first = 0; first < count; first += kRun) {
      const uint16_t* next = tile.bounds + first + kRun;
      measure(next);
#pragma GCC unroll 16
      for (size_t i = 0; i < kRun; ++i) {
        const bool differ = Simd::differ(keys[i], load<Bytes16>(&homes[i]->key));
        differs[first + i] = differ;
        visit(first + i, homes[i]->value, differ);
        fetch(next, i);
      }
    }
    return list(differs, count, missed);
  }

  BYTEMILL_TARGET static size_t look_up(const Tile& tile, const Recent<Payload>& recent, Payload* payloads,
                                        uint16_t* missed) {
    return compare(tile, recent, missed, [=](size_t i, const Payload& found, bool) { payloads[i] = found; });
  }

  BYTEMILL_TARGET static size_t count(const Tile& tile, Recent<uint64_t>& recent, uint16_t* missed) {
    return compare(tile, recent, missed, [](size_t, uint64_t& found, bool differ) { found += !differ; });
  }

  // The positions of the flags that are 1, and their number. There is room after both arrays for 64 more.
  BYTEMILL_TARGET static size_t list(uint8_t* flags, size_t count, uint16_t* positions) {
    std::memset(flags + count, 0, 64);
    size_t found = 0;
    for (size_t first = 0; first < count; first += 64) {
      uint64_t mask = 0;
      // The product has byte i's lowest bit at 56 + i, and no two of its terms share a bit.
      for (size_t i = 0; i < 64; i += 8)
        mask |= load<uint64_t>(flags + first + i) * 0x0102040810204080 >> 56 << i;
      Simd::positions(mask, first, positions + found);
      found += std::popcount(mask);
    }
    return found;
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
      choose<16>(words, words.by_size[0]);
      choose<32>(words, words.by_size[1]);
      choose<64>(words, words.by_size[2]);
      Probe* end = probes;
      for (const Buffer<uint32_t>& list : words.by_size) end = join(table, words, list, end);
      if (end == probes) return;
      rank(table, {probes, end}, words.ranks.data());
    }
  }

  static constexpr Loops named(std::string_view name) {
    return {name, find, cut, look_up, count, emit, merge};
  }
};

// Parts of `Simd` for instruction sets with nothing better.
struct Plain {
  BYTEMILL_TARGET static bool differ(Bytes16 a, Bytes16 b) { return std::bit_cast<Key>(a ^ b) != Key{}; }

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
    for (uint16_t shift = 0; shift < 64; shift += 8) {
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
