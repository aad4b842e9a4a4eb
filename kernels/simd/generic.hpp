// The vector loops, written once. The including file defines BYTEMILL_TARGET, and gives `Simd`:
//
//   match(rules, p)             a bit for each of the 64 windows from p at which a rule matches
//   positions(mask, base, out)  stores base + i for each set bit i, and may store up to 64 values
//   unpack(payload, packing, out)  stores the payload's ids, and may store up to 8
//   lowest<N>(ranks, count)     the least of ranks[i] << 6 | i below `count`, reading N ranks
#pragma once

#include "encode/cache.hpp"
#include "encode/words.hpp"
#include "simd/loops.hpp"
#include "text/tile.hpp"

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

  BYTEMILL_TARGET static void look_up(const Tile& tile, Lookups& lookups) {
    constexpr size_t kAhead = 24;
    const Hasher hasher = Hasher::shared();
    const Lines lines = lookups.table->lines;
    const size_t count = tile.count;
    size_t missed = 0;
    for (size_t i = 0; i < count + kAhead; ++i) {
      if (i < count) {
        const size_t start = tile.bounds[i];
        const Key key = lookups.keys[i] = short_key(tile.bytes + start, tile.bounds[i + 1] - start);
        __builtin_prefetch(lookups.homes[i] = lines.home(hasher(key)));
      }
      if (i >= kAhead) {
        const size_t segment = i - kAhead;
        const Key key = lookups.keys[segment];
        const Entry* entry = lookups.homes[segment];
        entry += entry[1].low.load(std::memory_order_relaxed) == key.low;
        lookups.payloads[segment] = &entry->payload;
        lookups.missed[missed] = segment;
        missed += !entry->holds(key);
      }
    }
    lookups.missed_count = missed;
  }

  BYTEMILL_TARGET static void emit(const Payload* const* payloads, size_t count, const Packing& shared,
                                   Ids& ids) {
    const Packing packing = shared;
    uint32_t* out = ids.room(8 * count);
    for (size_t i = 0; i < count; ++i) {
      const Payload& payload = *payloads[i];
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

  // Each round makes one merge in every word, so that the table reads of different words overlap.
  template <size_t kLanes>
  BYTEMILL_TARGET static void lockstep(const MergeTable::View table, Words& words,
                                       std::vector<uint32_t>& list) {
    uint32_t *symbols = words.symbols.data(), *ranks = words.ranks.data(), *active = list.data();
    Word* all = words.words.data();
    for (size_t count = list.size(); count > 0;) {
      size_t kept = 0;
      for (size_t i = 0; i < count; ++i) {
        Word& word = all[active[kept] = active[i]];
        word.best = Simd::template lowest<kLanes>(ranks + word.start, word.size);
        kept += word.best < kNoToken << 6;
      }
      count = kept;
      for (size_t i = 0; i < count; ++i) {
        Word& word = all[active[i]];
        uint32_t *symbol = symbols + word.start, *rank = ranks + word.start;
        const uint32_t at = word.best % 64;
        const uint64_t alive = word.alive, above = alive & ~uint64_t{1} << at;
        const uint32_t right = std::countr_zero(above), next = std::countr_zero(above & (above - 1));
        const uint32_t previous = 63 - std::countl_zero(alive & ((uint64_t{1} << at) - 1));
        const uint32_t result = table.result(word.best / 64, symbol[at], word.last_right = symbol[right]);
        word.alive = alive ^ uint64_t{1} << right;
        --word.count;
        symbol[at] = result;
        symbol[right] = rank[right] = kNoToken;
        rank[previous] = table.rank(symbol[previous], result);
        rank[at] = table.rank(result, symbol[next]);
      }
    }
  }

  BYTEMILL_TARGET static void merge(const MergeTable& merges, Words& words) {
    const MergeTable::View table = merges.view();
    const uint32_t* symbols = words.symbols.data();
    uint32_t* ranks = words.ranks.data();
    for (size_t i = 0, end = words.symbols.size - 1; i < end; ++i)
      ranks[i] = table.rank(symbols[i], symbols[i + 1]);
    lockstep<16>(table, words, words.by_size[0]);
    lockstep<32>(table, words, words.by_size[1]);
    lockstep<64>(table, words, words.by_size[2]);
  }

  static constexpr Loops named(std::string_view name) { return {name, find, cut, look_up, emit, merge}; }
};

// Parts of `Simd` for instruction sets with nothing better.
struct Plain {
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
