#include "base/pool.hpp"

#include <exception>
#include <memory>
#include <thread>

#include "base/fork.hpp"
#include "base/memory.hpp"

namespace bytemill {
namespace {

// Waking a sleeping thread takes about as long as this, so no more than half of a wait is wasted.
constexpr std::chrono::microseconds kSpin{100};
constexpr std::chrono::seconds kLongestIdle{10};

// A list, with the thread that worked last in front. A forked child has none of these threads.
PoolThread* idle = nullptr;
ForkSafeMutex guarding_idle([] { idle = nullptr; });

}  // namespace

std::vector<PoolThread*> PoolThread::start(Job& job, size_t count) {
  std::vector<PoolThread*> threads;
  threads.reserve(count);
  for (std::lock_guard lock(guarding_idle); idle && threads.size() < count; idle = idle->next_idle_) {
    threads.push_back(idle);
  }
  for (size_t index = 0; index < count; ++index) {
    PoolThread* thread = index < threads.size() ? threads[index] : make();
    if (!thread) break;
    if (index == threads.size()) threads.push_back(thread);
    thread->job_ = &job;
    thread->announce(kOffered);
  }
  return threads;
}

// The C library allocates a thread's own variables, and its record of exceptions, on their first use, and
// aborts if it cannot. So a new thread is given some memory to free, and uses both at once.
PoolThread* PoolThread::make() noexcept {
  try {
    auto made = std::make_unique<PoolThread>();
    std::thread([self = made.get(), headroom = Pages(1 << 20)]() mutable {
      Pages(std::move(headroom));
      [[maybe_unused]] thread_local volatile int first_use;
      first_use = std::uncaught_exceptions();
      self->serve();
      delete self;
    }).detach();
    return made.release();
  } catch (const std::exception&) {
    return nullptr;
  }
}

void PoolThread::serve() {
  while (await(kOffered, kLongestIdle) || !retire()) {
    if (State offered = kOffered; state_.compare_exchange_strong(offered, kRunning)) {
      job_->run();
      announce(kIdle);
    }
  }
}

// Leaves the pool, unless a caller has just taken this thread.
bool PoolThread::retire() {
  std::lock_guard lock(guarding_idle);
  PoolThread** link = &idle;
  while (*link && *link != this) link = &(*link)->next_idle_;
  if (!*link) return false;
  *link = next_idle_;
  return true;
}

bool PoolThread::finish(std::chrono::milliseconds patience) {
  State offered = kOffered;
  if (!state_.compare_exchange_strong(offered, kIdle) && !await(kIdle, patience)) return false;
  std::lock_guard lock(guarding_idle);
  next_idle_ = std::exchange(idle, this);
  return true;
}

void PoolThread::announce(State state) {
  state_ = state;
  if (sleepers_ == 0) return;
  // Whoever is about to sleep holds the mutex, and would miss the signal.
  mutex_.lock();
  mutex_.unlock();
  changed_.notify_all();
}

bool PoolThread::await(State state, std::chrono::milliseconds patience) {
  for (const auto end = std::chrono::steady_clock::now() + kSpin; std::chrono::steady_clock::now() < end;) {
    if (state_ == state) return true;
    std::this_thread::yield();
  }
  std::unique_lock lock(mutex_);
  ++sleepers_;
  // One signal is enough, even if the offer was withdrawn since: more calls are likely to follow.
  const auto deadline = std::chrono::system_clock::now() + patience;
  const bool signalled = state_ != state && changed_.wait_until(lock, deadline) == std::cv_status::no_timeout;
  --sleepers_;
  return state_ == state || (signalled && state == kOffered);
}

}  // namespace bytemill
