// The second kernel. A thread turns a segment into pieces, those into symbols, and merges them.
//
// Its time for a segment is bounded by `longest_segment` and kRow. What is over either is left to the
// processor, which takes long runs in near linear time.
#pragma once

#include "common/merges.hpp"
#include "common/splitting.hpp"
#include "gpu/device/arguments.hpp"
#include "gpu/results.hpp"

namespace bytemill::gpu {

// kRow numbers in shared memory. The threads' rows are interleaved, so that each has a bank to itself.
struct Row {
  uint32_t* first;

  uint32_t& operator[](uint32_t index) const { return first[index * kMergers]; }
};

// Marks a symbol that cannot merge with the one before it.
constexpr uint32_t kStartsWord = 1u << 31;

// Puts start << 16 | end of each piece in `pieces`. Returns their number, or kStop if they are too many.
inline uint32_t split(const Tables& tables, const uint8_t* text, uint32_t size, Row pieces, Row spare) {
  uint32_t count = 1;
  pieces[0] = size;
  for (uint32_t step = 0; step < tables.split_count; ++step) {
    const Split split = tables.splits[step];
    uint32_t made = 0;
    for (uint32_t i = 0; i < count; ++i) {
      const uint32_t base = pieces[i] >> 16, length = (pieces[i] & 0xFFFF) - base;
      const auto found = [&](uint32_t start, uint32_t end) {
        if (made < kRow) spare[made] = (base + start) << 16 | (base + end);
        ++made;
      };
      each_piece(
          split, length, [&](auto on_match) { each_match(split, text + base, length, on_match); }, found);
    }
    if (made > kRow) return kStop;
    for (count = 0; count < made; ++count) pieces[count] = spare[count];
  }
  return count;
}

// The id of a piece that is one token as a whole, or kNoToken.
inline uint32_t find_whole(const Tables& tables, const uint8_t* piece, uint32_t size) {
  for (uint32_t low = 0, high = tables.whole_count; low < high;) {
    const uint32_t middle = (low + high) / 2, start = tables.whole_bounds[middle];
    int order = int(size) - int(tables.whole_bounds[middle + 1] - start);
    for (uint32_t i = 0; order == 0 && i < size; ++i) order = piece[i] - tables.whole_bytes[start + i];
    if (order == 0) return tables.whole_ids[middle];
    order < 0 ? high = middle : low = middle + 1;
  }
  return kNoToken;
}

// Writes the symbols that a piece starts as, and returns their end, or null if a byte has no token.
inline uint32_t* spell(const Tables& tables, const uint8_t* piece, uint32_t size, uint32_t* out) {
  if (const uint32_t whole = find_whole(tables, piece, size); whole != kNoToken) {
    *out = whole | kStartsWord;
    return out + 1;
  }
  uint32_t mark = kStartsWord;
  for (uint32_t at = 0, length; at < size; at += length) {
    const uint32_t byte = piece[at], before = at > 0 ? piece[at - 1] : kSeparator;
    uint32_t id = tables.byte_ids[byte];
    length = 1;
    if (byte >> 4 == 0xE) {
      const uint64_t entry = tables.characters[read_char(piece + at).code];
      if (starts_whole(entry, tables.neighbour_kinds, before, at + 3 < size ? piece[at + 3] : kSeparator)) {
        id = entry & kNoToken;
        length = 3;
      }
    }
    if (!are_joined(tables.joins, before, byte)) mark = kStartsWord;
    if (id == kNoToken) return nullptr;
    *out++ = id | mark;
    mark = 0;
  }
  return out;
}

// Merges up to kRow symbols: always the pair of lowest rank, and of those the leftmost. Returns the end of
// the ids, which are written only after all the symbols have been read.
inline uint32_t* merge_row(const MergeView& merges, const uint32_t* given, uint32_t size, Row symbols,
                           Row ranks, uint32_t* out) {
  uint64_t alive = ~0ull >> (64 - size);
  const auto after = [&](uint32_t at) -> uint32_t { return __ffsll(alive & ~1ull << at) - 1; };  // or ~0u
  const auto id_at = [&](uint32_t at) { return symbols[at] & ~kStartsWord; };
  const auto rank_at = [&](uint32_t at) {
    const uint32_t next = after(at);
    const bool is_pair = next < size && !(symbols[next] & kStartsWord);
    return (is_pair ? merges.rank(id_at(at), symbols[next]) : kNoToken) << 6 | at;
  };

  for (uint32_t i = 0; i < size; ++i) symbols[i] = given[i];
  for (uint32_t i = 0; i < size; ++i) ranks[i] = rank_at(i);
  while (true) {
    uint32_t best = ~0u;
    for (uint32_t i = 0; i < size; ++i) best = ranks[i] < best ? ranks[i] : best;
    if (best >> 6 >= kNoToken) break;
    const uint32_t at = best % 64, right = after(at), mark = symbols[at] & kStartsWord;
    symbols[at] = merges.result(best >> 6, id_at(at), symbols[right]) | mark;
    alive &= ~(1ull << right);
    ranks[right] = ~0u;
    ranks[at] = rank_at(at);
    if (mark) continue;
    const uint32_t left = 63 - __clzll(alive & ~(~0ull << at));
    ranks[left] = rank_at(left);
  }
  for (; alive; alive &= alive - 1) *out++ = id_at(__ffsll(alive) - 1);
  return out;
}

inline Entry::Result encode(const Tables& tables, const MergeView& merges, const Workspace& space,
                            Entry::Job job, Row one, Row other) {
  const uint8_t* const text = space.text + job.start;
  const uint32_t pieces = split(tables, text, job.size, one, other);
  if (pieces == kStop) return {kStop, job.size};

  uint32_t *const first = space.symbols + job.start, *end = first;
  for (uint32_t i = 0; i < pieces; ++i) {
    const uint32_t start = one[i] >> 16;
    end = spell(tables, text + start, (one[i] & 0xFFFF) - start, end);
    if (!end) return {kStop, job.size};  // The processor drops such a byte, or refuses it.
  }

  // Each row takes as many whole words as fit. The ids take the place of the symbols.
  uint32_t* out = first;
  for (const uint32_t* next = first; next < end;) {
    uint32_t size = end - next;
    if (size > kRow) {
      for (size = kRow; !(next[size] & kStartsWord);) --size;
      if (size == 0) return {kStop, job.size};
    }
    out = merge_row(merges, next, size, one, other, out);
    next += size;
  }
  const uint32_t count = out - first;
  return {count, count == 1 ? *first : job.start};
}

extern "C" __global__ void __launch_bounds__(kMergers) merge(Tables tables, Workspace space, uint32_t) {
  __shared__ uint32_t rows[2][kRow * kMergers];
  const Row one{rows[0] + threadIdx.x}, other{rows[1] + threadIdx.x};
  const MergeView merges = MergeView::over(static_cast<const MergeView::Header*>(tables.merges));
  // The long jobs come first, so that the short ones fill the time that they take.
  const uint32_t long_jobs = space.job_counts()[1], jobs = space.job_counts()[0] + long_jobs;
  for (uint32_t i = blockIdx.x * kMergers + threadIdx.x; i < jobs; i += gridDim.x * kMergers) {
    Entry& entry = space.entries[space.jobs[i < long_jobs ? space.most_bytes - 1 - i : i - long_jobs]];
    entry.result = encode(tables, merges, space, entry.job, one, other);
  }
}

}  // namespace bytemill::gpu
