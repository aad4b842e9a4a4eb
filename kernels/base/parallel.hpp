// Threads, and stopping them. Threads live for one call, so there is no pool for a fork to break.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <functional>
#include <mutex>

namespace bytemill {

// While one lives, `checkpoint` on its thread calls `poll` about ten times a second. `poll` stops the work
// by throwing.
class Polling {
 public:
  explicit Polling(void (*poll)());
  ~Polling();
  Polling(const Polling&) = delete;
  void poll_if_due();

 private:
  void (*poll_)();
  Polling* outer_;
  std::chrono::steady_clock::time_point due_{};
};

// Throws if the work should stop: on Ctrl-C, or because another worker has failed. Long loops call it
// every few microseconds to milliseconds.
void checkpoint();

// A static mutex that no fork happens under, so that a child never finds it locked. None is held with
// another.
class ForkSafeMutex : public std::mutex {
 public:
  ForkSafeMutex();
};

// Calls work(0) on this thread and work(1) to work(threads - 1) on others, and rethrows the first failure.
// Where the system refuses a thread, that call is left out, so workers should share their tasks.
void run_workers(size_t threads, const std::function<void(size_t worker)>& work);

// Calls work(task, worker) for every task below `tasks`, which are handed out in order.
template <class Work>
void parallel_for(size_t tasks, size_t threads, Work work) {
  std::atomic<size_t> next = 0;
  run_workers(tasks < threads ? tasks : threads, [&](size_t worker) {
    for (size_t task; (task = next++) < tasks;) {
      checkpoint();
      work(task, worker);
    }
  });
}

}  // namespace bytemill
