#include "base/parallel.hpp"

#include <exception>
#include <utility>
#include <vector>

#include "base/pool.hpp"

namespace bytemill {
namespace {

constexpr std::chrono::milliseconds kPollEvery{100};

struct Cancelled {};

thread_local Polling* polling = nullptr;
thread_local const std::atomic<bool>* cancelled = nullptr;

// The work of one call, and the first thing that any of its workers threw.
struct Team : Job {
  explicit Team(const std::function<void(size_t)>& work) : work(work) {}

  void attempt(auto call) noexcept {
    const auto* outer = std::exchange(cancelled, &failed);
    try {
      call();
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
    cancelled = outer;
  }

  void run() noexcept override {
    attempt([&] { work(next_worker++); });
  }

  const std::function<void(size_t)>& work;
  std::atomic<size_t> next_worker = 1;
  std::atomic<bool> failed = false;
  std::exception_ptr failure;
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

void checkpoint() {
  if (cancelled && cancelled->load(std::memory_order_relaxed)) throw Cancelled{};
  if (polling) polling->poll_if_due();
}

void run_workers(size_t threads, const std::function<void(size_t)>& work) {
  if (threads <= 1) return work(0);
  Team team(work);
  const std::vector<PoolThread*> others = PoolThread::start(team, threads - 1);
  team.attempt([&] { work(0); });
  for (PoolThread* other : others) {
    while (!other->finish(kPollEvery / 4)) team.attempt(checkpoint);
  }
  if (team.failure) std::rethrow_exception(team.failure);
}

}  // namespace bytemill
