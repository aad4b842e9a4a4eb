// The first kernel. A block finds the segments that start in its tile, and gives each an entry.
#pragma once

#include "gpu/device/sums.hpp"
#include "gpu/results.hpp"

namespace bytemill::gpu {

// A byte's bits of ten rules, as the first, the second and the third of a window. The tokenizer has eight.
// The other two cut on both sides of a separator, which so becomes a segment of its own.
inline uint32_t rules_of(const uint8_t* cuts, uint32_t byte) {
  constexpr uint32_t kAfterSeparator = 1 << 8, kBeforeSeparator = 1 << 9;
  const uint32_t first = kBeforeSeparator | (byte == kSeparator ? kAfterSeparator : cuts[byte]);
  const uint32_t second = kAfterSeparator | (byte == kSeparator ? kBeforeSeparator : 0) | cuts[256 + byte];
  const uint32_t third = kAfterSeparator | kBeforeSeparator | cuts[512 + byte];
  return first | second << 10 | third << 20;
}

// Bit i says whether a segment starts at `at` + i, for a thread's bytes. `at` is a multiple of 8.
inline uint32_t find_cuts(const uint32_t* rules, uint32_t late, const uint8_t* text, uint32_t at) {
  const uint64_t* words = reinterpret_cast<const uint64_t*>(text + at);
  const uint64_t earlier = at > 0 ? words[-1] : ~0ull;  // The text starts as if after a separator.
  uint64_t word = words[0];
  uint32_t left = rules[earlier >> 56], right = rules[word & 0xFF], cuts = 0;
  uint32_t hits_before = rules[earlier >> 48 & 0xFF] & left >> 10 & right >> 20;
#pragma unroll
  for (uint32_t i = 0; i < kBytesPerThread; ++i) {
    word = i % 8 == 7 ? words[i / 8 + 1] : word >> 8;
    const uint32_t next = rules[word & 0xFF], hits = left & right >> 10 & next >> 20;
    if ((hits & ~late) | (hits_before & late)) cuts |= 1u << i;
    hits_before = hits;
    left = right;
    right = next;
  }
  return cuts;
}

// Eight bytes from `at` on, with 0xFF for all but the first `size`. A GPU reads only aligned words.
inline uint64_t padded_word(const uint8_t* text, uint32_t at, uint32_t size) {
  const uint64_t* words = reinterpret_cast<const uint64_t*>(text) + at / 8;
  const uint32_t shift = at % 8 * 8;
  return words[0] >> shift | words[1] << 1 << (63 - shift) | (size < 8 ? ~0ull << 8 * size : 0);
}

inline uint32_t hash_of(const uint8_t* text, uint32_t start, uint32_t size) {
  constexpr uint64_t kMultiplier = 0x9E3779B97F4A7C15;
  uint64_t hash = 0;
  for (uint32_t i = 0; i < size; i += 8) {
    hash = (hash ^ padded_word(text, start + i, size - i)) * kMultiplier;
    hash ^= hash >> 32;
  }
  return hash * kMultiplier >> 32;
}

inline bool are_equal(const uint8_t* text, uint32_t one, uint32_t other, uint32_t size) {
  for (uint32_t i = 0; i < size; i += 8) {
    if (padded_word(text, one + i, size - i) != padded_word(text, other + i, size - i)) return false;
  }
  return true;
}

// Jobs of like size go together, since a warp takes as long as its longest.
inline uint32_t add_job(const Workspace& space, uint32_t entry, uint32_t start, uint32_t size) {
  constexpr uint32_t kShort = 16;
  space.entries[entry].job = {size, start};
  if (size <= kShort) {
    space.jobs[atomicAdd(space.job_counts(), 1u)] = entry;
  } else {
    space.jobs[space.most_bytes - 1 - atomicAdd(space.job_counts() + 1, 1u)] = entry;
  }
  return entry;
}

// Returns a segment's entry, which equal segments share.
//
// A key is one word, so that it is claimed in one step: the padded bytes if there are at most seven, and else
// the size and the start of the occurrence that claimed it. A key never changes once it is set. So a stale
// read can only show a free slot, and then the atomic operation returns what is really there.
inline uint32_t find_entry(const Workspace& space, uint32_t start, uint32_t size) {
  constexpr uint32_t kMostProbes = 8;
  const uint32_t own_entry = space.slots + start;
  if (size > space.longest_segment || space.text[start] == kSeparator) {
    space.entries[own_entry].result = {kStop, size};
    return own_entry;
  }
  const uint64_t key = size < 8 ? padded_word(space.text, start, size) : uint64_t{size} << 32 | start;
  const uint32_t hash = hash_of(space.text, start, size);
  uint32_t entry = own_entry;  // Where the table is full, the segment is merged again for each occurrence.
  for (uint32_t probe = 0; probe < kMostProbes; ++probe) {
    const uint32_t slot = (hash + probe) & (space.slots - 1);
    uint64_t found = space.keys[slot];
    if (found == 0) found = atomicCAS(space.keys + slot, 0ull, key);
    if (found == 0) {
      entry = slot;
      break;
    }
    if (size < 8 ? found == key : found >> 32 == size && are_equal(space.text, found, start, size))
      return slot;
  }
  return add_job(space, entry, start, size);
}

extern "C" __global__ void __launch_bounds__(kThreads) seek(Tables tables, Workspace space, uint32_t size) {
  __shared__ uint32_t rules[256];
  __shared__ uint16_t starts[kTile];
  __shared__ uint32_t last_end;
  const uint32_t me = threadIdx.x, base = blockIdx.x * kTile, late = tables.cuts[768];
  for (uint32_t byte = me; byte < 256; byte += kThreads) rules[byte] = rules_of(tables.cuts, byte);
  if (me == 0) last_end = size;
  __syncthreads();

  const uint32_t offset = me * kBytesPerThread, at = base + offset;
  uint32_t cuts = at < size ? find_cuts(rules, late, space.text, at) : 0;
  if (at < size && size - at < kBytesPerThread) cuts &= (1u << (size - at)) - 1;
  const Sums<uint32_t> segments = add_up<uint32_t>(__popc(cuts));
  if (me == 0) space.segment_counts[blockIdx.x] = segments.total;
  if (segments.total == 0) return;
  for (uint32_t i = segments.before; cuts; cuts &= cuts - 1) starts[i++] = offset + __ffs(cuts) - 1;

  // The last segment ends in a later tile, which one warp reads on into. The text's end is a cut.
  for (uint32_t from = base + kTile;; from += 32 * kBytesPerThread) {
    const uint32_t ahead = me < 32 && from < size ? find_cuts(rules, late, space.text, from + offset) : 0;
    if (ahead) atomicMin(&last_end, from + offset + __ffs(ahead) - 1);
    if (__syncthreads_or(ahead || from >= size)) break;
  }

  for (uint32_t i = me; i < segments.total; i += kThreads) {
    const uint32_t start = base + starts[i], end = i + 1 < segments.total ? base + starts[i + 1] : last_end;
    space.starts[base + i] = starts[i];
    space.entry_of[base + i] = find_entry(space, start, end - start);
  }
}

}  // namespace bytemill::gpu
