// Threads that live between calls. One that has no job spins for a moment, then sleeps, and ends after ten
// seconds. Each job gets threads of its own, so callers never wait for one another.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <vector>

namespace bytemill {

struct Job {
  virtual void run() noexcept = 0;
};

class PoolThread {
 public:
  // Offers the job to `count` threads, or to as many as the system allows. Each needs a `finish`.
  static std::vector<PoolThread*> start(Job& job, size_t count);

  // Withdraws the job if the thread has not begun it, and otherwise waits for its end. Returns false if
  // that has not come in time. After true, the thread is the pool's again.
  bool finish(std::chrono::milliseconds patience);

 private:
  enum State { kIdle, kOffered, kRunning };

  static PoolThread* make() noexcept;
  void serve();
  bool retire();
  void announce(State state);
  bool await(State state, std::chrono::milliseconds patience);

  alignas(64) std::atomic<State> state_ = kIdle;
  Job* job_ = nullptr;
  std::atomic<int> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
  PoolThread* next_idle_ = nullptr;
};

}  // namespace bytemill
