// Enough of CUDA to run the GPU's kernels on the processor. cupy.py puts it in front of their source.
//
// Each thread of a block is a fiber. A seed decides the order of the blocks, and which thread goes on after
// each barrier, shuffle and atomic operation. So a thread may be overtaken between reading a key and claiming
// it, and one warp may run far ahead of another. Blocks run one at a time, since none may wait for another.
#include <ucontext.h>

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

#define __global__
#define __launch_bounds__(threads)
#define __shared__ static

struct Index {
  unsigned x;
};
static Index threadIdx, blockIdx, blockDim, gridDim;

namespace player {

constexpr unsigned kMostThreads = 1024, kStack = 64 << 10;

struct Fiber {
  void* resume[5];
  bool made;
  unsigned long long offered[2];  // to the warp's shuffles, in turn
  unsigned shuffles;
};

static Fiber fibers[kMostThreads], scheduler;
static std::vector<unsigned> ready, at_barrier, at_shuffle[kMostThreads / 32];
static std::function<void()> kernel;
static std::minstd_rand random;
static unsigned finished;
static bool any_true, was_any_true;

// swapcontext would make a system call each time.
[[gnu::noinline, gnu::no_sanitize_address]] static void jump(Fiber& to) { __builtin_longjmp(to.resume, 1); }
[[gnu::noinline, gnu::no_sanitize_address]] static void switch_to(Fiber& from, Fiber& to) {
  if (!__builtin_setjmp(from.resume)) jump(to);
}
static void pause() { switch_to(fibers[threadIdx.x], scheduler); }

static void serve() {
  for (pause();; pause()) {
    kernel();
    ++finished;
  }
}

[[gnu::noinline, gnu::no_sanitize_address]] static void make_fiber() {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {};
  context.uc_stack.ss_sp = std::malloc(kStack);
  context.uc_stack.ss_size = kStack;
  makecontext(&context, serve, 0);
  if (!__builtin_setjmp(scheduler.resume)) setcontext(&context);
}

static void give_way() {
  ready.push_back(threadIdx.x);
  pause();
}

static void meet(std::vector<unsigned>& waiting, unsigned count) {
  waiting.push_back(threadIdx.x);
  if (waiting.size() == count) {
    ready.insert(ready.end(), waiting.begin(), waiting.end());
    waiting.clear();
  }
  pause();
}

// Returns false if some threads wait at a barrier or a shuffle that the others never reach.
static bool run_block() {
  ready.resize(blockDim.x);
  std::iota(ready.begin(), ready.end(), 0);
  // In half of the blocks, the threads that were woken last mostly go first, which lets a warp run ahead.
  const bool eager = random() % 2;
  for (finished = 0; !ready.empty();) {
    if (!eager || random() % 64 == 0) std::swap(ready[random() % ready.size()], ready.back());
    threadIdx.x = ready.back();
    ready.pop_back();
    switch_to(scheduler, fibers[threadIdx.x]);
  }
  return finished == blockDim.x;
}

template <class... Arguments, size_t... kIndices>
void call(void (*function)(Arguments...), void** arguments, std::index_sequence<kIndices...>) {
  function(*static_cast<Arguments*>(arguments[kIndices])...);
}

// Returns what is wrong, or nothing.
template <class... Arguments>
const char* launch(void (*function)(Arguments...), unsigned blocks, unsigned threads, void** arguments,
                   const size_t* sizes, unsigned seed) {
  const size_t wanted[] = {sizeof(Arguments)..., 0};
  if (!std::equal(std::begin(wanted), std::end(wanted), sizes)) return "an argument has the wrong size";
  random.seed(seed);
  kernel = [&] { call(function, arguments, std::index_sequence_for<Arguments...>()); };
  gridDim.x = blocks;
  blockDim.x = threads;
  for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x) {
    if (!std::exchange(fibers[threadIdx.x].made, true)) make_fiber();
  }
  std::vector<unsigned> order(blocks);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), random);
  for (const unsigned block : order) {
    blockIdx.x = block;
    if (!run_block()) return "some threads wait for ever";
  }
  return nullptr;
}

}  // namespace player

#define PLAY(name)                                                                        \
  extern "C" const char* play_##name(unsigned blocks, unsigned threads, void** arguments, \
                                     const size_t* sizes, unsigned seed) {                \
    return player::launch(bytemill::gpu::name, blocks, threads, arguments, sizes, seed);  \
  }

static int __syncthreads_or(int value) {
  using namespace player;
  any_true |= value != 0;
  if (at_barrier.size() + 1 == blockDim.x) was_any_true = std::exchange(any_true, false);
  meet(at_barrier, blockDim.x);
  return was_any_true;
}
static void __syncthreads() { __syncthreads_or(0); }

template <class Number>
Number __shfl_up_sync(unsigned mask, Number value, unsigned distance) {
  using namespace player;
  if (mask != ~0u) std::abort();
  const unsigned me = threadIdx.x, turn = fibers[me].shuffles++ % 2;
  fibers[me].offered[turn] = value;
  meet(at_shuffle[me / 32], 32);
  return fibers[me % 32 < distance ? me : me - distance].offered[turn];
}

static unsigned atomicAdd(unsigned* at, unsigned value) {
  player::give_way();
  return std::exchange(*at, *at + value);
}
static unsigned atomicMin(unsigned* at, unsigned value) {
  player::give_way();
  return std::exchange(*at, std::min(*at, value));
}
static unsigned long long atomicCAS(unsigned long long* at, unsigned long long old,
                                    unsigned long long value) {
  player::give_way();
  return std::exchange(*at, *at == old ? value : *at);
}

static int __popc(unsigned bits) { return __builtin_popcount(bits); }
static int __ffs(int bits) { return __builtin_ffs(bits); }
static int __ffsll(long long bits) { return __builtin_ffsll(bits); }
static int __clzll(long long bits) { return bits ? __builtin_clzll(bits) : 64; }
