// Giving up Python's global lock, and taking it again.
#pragma once

#include <nanobind/nanobind.h>

#include <functional>

#include "base/parallel.hpp"

namespace nb = nanobind;

namespace bytemill {

// Runs `work` with the GIL, from any thread.
void with_gil(const std::function<void()>& work);

// While one lives, other Python threads run, and `checkpoint` notices Ctrl-C.
class Released {
 public:
  Released();
  Released(const Released&) = delete;
  ~Released();

 private:
  PyThreadState* state_;
  Polling polling_;
};

auto without_gil(auto work) {
  Released released;
  return work();
}

}  // namespace bytemill
