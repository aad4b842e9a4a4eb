// Adding up over the threads of a block.
#pragma once

#include "gpu/device/arguments.hpp"

namespace bytemill::gpu {

template <class Number>
struct Sums {
  Number before;  // of the threads before this one
  Number total;
};

// All the block's threads must call it. It is a barrier too.
template <class Number>
Sums<Number> add_up(Number own) {
  __shared__ Number of_warps[kThreads / 32];
  const uint32_t warp = threadIdx.x / 32, place = threadIdx.x % 32;
  Number sum = own;
  for (uint32_t distance = 1; distance < 32; distance *= 2) {
    const Number other = __shfl_up_sync(~0u, sum, distance);
    if (place >= distance) sum += other;
  }
  __syncthreads();  // A slower thread may still be reading those of the call before.
  if (place == 31) of_warps[warp] = sum;
  __syncthreads();
  Sums<Number> sums{sum - own, 0};
  for (uint32_t other = 0; other < kThreads / 32; ++other) {
    if (other < warp) sums.before += of_warps[other];
    sums.total += of_warps[other];
  }
  return sums;
}

}  // namespace bytemill::gpu
