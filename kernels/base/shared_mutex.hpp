// A lock that many may share, or one may hold alone.
#pragma once

#include <shared_mutex>

namespace bytemill {

// MinGW sets up a std::shared_mutex on its first use, and of two threads that come first together, one
// may fail to lock it. So the first use is here.
struct SharedMutex : std::shared_mutex {
  SharedMutex() {
    lock();
    unlock();
  }
};

}  // namespace bytemill
