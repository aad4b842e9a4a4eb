// The last two kernels. A block counts what its tile gives, and then writes it after the earlier tiles'.
#pragma once

#include "gpu/device/sums.hpp"
#include "gpu/results.hpp"

namespace bytemill::gpu {

// Stops and ids are added up together, as stops << 32 | ids.
inline uint64_t weight_of(Entry::Result result) { return result.count == kStop ? 1ull << 32 : result.count; }

extern "C" __global__ void __launch_bounds__(kThreads) count(Tables, Workspace space, uint32_t) {
  const uint32_t base = blockIdx.x * kTile, segments = space.segment_counts[blockIdx.x];
  uint64_t sum = 0;
  for (uint32_t i = threadIdx.x; i < segments; i += kThreads) {
    sum += weight_of(space.entries[space.entry_of[base + i]].result);
  }
  const uint64_t total = add_up(sum).total;
  if (threadIdx.x == 0) space.tile_sums[blockIdx.x] = total;
}

template <class Id>
void write_ids(const Workspace& space, Entry::Result result, Id* out) {
  if (result.count == 1) {
    *out = result.value;
  } else {
    for (uint32_t i = 0; i < result.count; ++i) out[i] = space.symbols[result.value + i];
  }
}

extern "C" __global__ void __launch_bounds__(kThreads) emit(Tables tables, Workspace space, uint32_t) {
  // A round has about a thousand tiles, so each block adds up their sums itself, which saves a launch.
  uint64_t earlier = 0, all = 0;
  for (uint32_t tile = threadIdx.x; tile < gridDim.x; tile += kThreads) {
    all += space.tile_sums[tile];
    if (tile < blockIdx.x) earlier += space.tile_sums[tile];
  }
  earlier = add_up(earlier).total;
  all = add_up(all).total;

  Totals* const totals = reinterpret_cast<Totals*>(space.results);
  Stop* const stops = reinterpret_cast<Stop*>(totals + 1);
  void* const ids = stops + (all >> 32);
  if (blockIdx.x == 0 && threadIdx.x == 0) *totals = {uint32_t(all), uint32_t(all >> 32)};

  const uint32_t base = blockIdx.x * kTile, segments = space.segment_counts[blockIdx.x];
  for (uint32_t first = 0; first < segments; first += kThreads) {
    const uint32_t i = first + threadIdx.x;
    Entry::Result result{0, 0};
    if (i < segments) result = space.entries[space.entry_of[base + i]].result;
    const Sums<uint64_t> sums = add_up(weight_of(result));
    const uint64_t before = earlier + sums.before;
    earlier += sums.total;
    if (result.count == kStop) {
      stops[before >> 32] = {base + space.starts[base + i], result.value, uint32_t(before)};
    } else if (tables.id_width == 2) {
      write_ids(space, result, static_cast<uint16_t*>(ids) + uint32_t(before));
    } else {
      write_ids(space, result, static_cast<uint32_t*>(ids) + uint32_t(before));
    }
  }
}

}  // namespace bytemill::gpu
