// The arguments of the four kernels, which run one after another over a round's text:
//
//     seek    finds the segments, and makes a job of one occurrence of each
//     merge   does the jobs
//     count   adds up the ids of each tile
//     emit    writes them out in order
//
// Nothing is kept from one round to the next, and no block ever waits for another: whatever a kernel writes
// is first read by a later one. The only exceptions are the keys and the counts of jobs, which change by
// single atomic operations.
//
// runtime/gpu/ fills these structs field by field, so each field has 64 bits. It also defines the macros.
#pragma once

#include "common/characters.hpp"

namespace bytemill::gpu {

constexpr uint32_t kThreads = THREADS;  // in a block that takes a tile; whole warps
constexpr uint32_t kBytesPerThread = BYTES_PER_THREAD;
constexpr uint32_t kTile = kThreads * kBytesPerThread;
constexpr uint32_t kMergers = MERGERS;  // the threads in a block of `merge`
constexpr uint32_t kRow = ROW;          // the most pieces in a segment, and the most symbols in a word
static_assert(kThreads % 32 == 0 && kBytesPerThread % 8 == 0 && kBytesPerThread <= 32 && kTile <= 1 << 16);
static_assert(kRow >= 2 && kRow <= 64);

// A step of the pre-tokenizer. text/matcher.hpp describes the fields.
struct Split {
  ByCode<const uint16_t*, const uint8_t*> classes;
  const uint32_t* steps;
  uint64_t width, joins, drops;
};

// A tokenizer.
struct Tables {
  const uint8_t* cuts;  // the three tables of tables/rules.hpp, and `late`
  const Split* splits;
  uint64_t split_count;
  const void* merges;  // a stored MergeView
  const uint8_t* joins;
  const uint32_t* byte_ids;
  const uint64_t *characters, *neighbour_kinds;  // of models/head_start.hpp
  // The pieces that are one token although the merges would make something else of them, in order of size
  // and then of bytes.
  const uint8_t* whole_bytes;
  const uint32_t *whole_bounds, *whole_ids;
  uint64_t whole_count;
  uint64_t id_width;  // in the results: 2 or 4 bytes
};

// What is known of a segment.
union alignas(8) Entry {
  // From `seek` to `merge`.
  struct Job {
    uint32_t size, start;
  } job;
  // After that. The value is the id if there is just one, and else where they start in `Workspace::symbols`.
  // With a count of kStop it is the segment's size.
  struct Result {
    uint32_t count, value;
  } result;
};
constexpr uint32_t kStop = ~0u;

// The memory for one round. A segment has no more ids than bytes, so an array with an item for each byte of
// the text cannot overflow, and a segment may use the items of its own bytes as it likes.
struct Workspace {
  const uint8_t* text;  // A tile and 64 bytes more may be read after its end.
  // A hash table of the segments, and after it the numbers of short and of long jobs. All start as zeros.
  uint64_t* keys;
  Entry* entries;     // one for each key, and then one for each byte
  uint32_t* jobs;     // the numbers of entries: short segments from the front, and long ones from the back
  uint32_t* symbols;  // one for each byte
  // For the segments of tile t, from t * kTile on: where each starts in the tile, and its entry.
  uint16_t* starts;
  uint32_t* entry_of;
  uint32_t* segment_counts;  // for each tile
  uint64_t* tile_sums;       // for each tile: stops << 32 | ids
  uint8_t* results;
  uint64_t slots;            // the number of keys, a power of two
  uint64_t most_bytes;       // of text
  uint64_t longest_segment;  // A longer one is left to the processor. It is from kRow to 65,535.

  uint32_t* job_counts() const { return reinterpret_cast<uint32_t*>(keys + slots); }
};

}  // namespace bytemill::gpu
