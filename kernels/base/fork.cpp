#include "base/fork.hpp"

#include <utility>

#include "base/platform.hpp"

namespace bytemill {

ForkSafeMutex::ForkSafeMutex(void (*reset)()) : earlier_(std::exchange(latest_, this)), reset_(reset) {
  if (!earlier_) platform::on_fork(lock_all, unlock_all<false>, unlock_all<true>);
}

void ForkSafeMutex::lock_all() {
  for (ForkSafeMutex* mutex = latest_; mutex; mutex = mutex->earlier_) mutex->lock();
}

template <bool kInChild>
void ForkSafeMutex::unlock_all() {
  for (ForkSafeMutex* mutex = latest_; mutex; mutex = mutex->earlier_) {
    if (kInChild && mutex->reset_) mutex->reset_();
    mutex->unlock();
  }
}

}  // namespace bytemill
