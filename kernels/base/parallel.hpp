// Sharing work among threads, and stopping it.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <functional>

#include "base/checkpoint.hpp"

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

// Calls work(0) on this thread and work(1) to work(threads - 1) on threads of the pool, and rethrows the
// first failure. A call is left out if it has not begun when work(0) returns, or if the system refuses a
// thread. So workers must take their tasks from a shared list, until it is empty.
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
