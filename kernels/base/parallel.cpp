#include "base/parallel.hpp"

#include <pthread.h>

#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

namespace bytemill {
namespace {

constexpr std::chrono::milliseconds kPollEvery{100};

struct Cancelled {};

thread_local Polling* polling = nullptr;
thread_local const std::atomic<bool>* cancelled = nullptr;

// The workers of one call, and the first thing that any of them threw.
struct Team {
  std::mutex mutex;
  std::condition_variable finished;
  size_t running = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr failure;

  void attempt(const std::function<void()>& work) {
    const auto* outer = std::exchange(cancelled, &failed);
    try {
      work();
    } catch (...) {
      std::lock_guard lock(mutex);
      if (!failed.exchange(true)) failure = std::current_exception();
    }
    cancelled = outer;
  }

  bool wait_briefly() {
    std::unique_lock lock(mutex);
    return finished.wait_until(lock, std::chrono::system_clock::now() + kPollEvery / 4,
                               [&] { return running == 0; });
  }
};

}  // namespace

Polling::Polling(void (*poll)()) : poll_(poll), outer_(std::exchange(polling, this)) {}
Polling::~Polling() { polling = outer_; }

void Polling::poll_if_due() {
  const auto now = std::chrono::steady_clock::now();
  if (now < due_) return;
  const bool first = due_ == decltype(due_){};
  due_ = now + kPollEvery;
  if (!first) poll_();
}

ForkSafeMutex::ForkSafeMutex() {
  static std::vector<std::mutex*> all;
  const auto lock = [] {
    for (std::mutex* mutex : all) mutex->lock();
  };
  const auto unlock = [] {
    for (std::mutex* mutex : all) mutex->unlock();
  };
  if (all.empty()) pthread_atfork(lock, unlock, unlock);
  all.push_back(this);
}

void checkpoint() {
  if (cancelled && cancelled->load(std::memory_order_relaxed)) throw Cancelled{};
  if (polling) polling->poll_if_due();
}

void run_workers(size_t threads, const std::function<void(size_t)>& work) {
  if (threads <= 1) return work(0);
  Team team;
  std::vector<std::thread> others;
  others.reserve(threads - 1);
  for (size_t worker = 1; worker < threads; ++worker) {
    std::lock_guard lock(team.mutex);
    try {
      others.emplace_back([&, worker] {
        team.attempt([&] { work(worker); });
        std::lock_guard lock(team.mutex);
        --team.running;
        team.finished.notify_one();
      });
    } catch (const std::system_error&) {
      break;
    }
    ++team.running;
  }
  team.attempt([&] {
    work(0);
    while (!team.wait_briefly()) checkpoint();
  });
  for (std::thread& other : others) other.join();
  if (team.failure) std::rethrow_exception(team.failure);
}

}  // namespace bytemill
