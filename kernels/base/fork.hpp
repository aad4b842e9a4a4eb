// Staying usable in the child of a fork.
#pragma once

#include <mutex>

namespace bytemill {

// A static mutex that is held during every fork, so that a child never finds it locked by a thread that
// it does not have. No thread may hold two of them at once.
class ForkSafeMutex : public std::mutex {
 public:
  // A child calls `reset` before it lets go of the mutex.
  explicit ForkSafeMutex(void (*reset)() = nullptr);

 private:
  static void lock_all();
  template <bool kInChild>
  static void unlock_all();

  static inline ForkSafeMutex* latest_ = nullptr;
  ForkSafeMutex* earlier_;
  void (*reset_)();
};

}  // namespace bytemill
