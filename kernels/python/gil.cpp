#include "python/gil.hpp"

#include <thread>

namespace bytemill {
namespace {

// Once the interpreter is exiting, Python ends a daemon thread that asks for the GIL by unwinding its
// stack. That would abort the process at the first of our destructors or catch blocks. So the thread stops
// here instead, for the moment that the process has left, as Python itself has it do from 3.14 on.
[[gnu::noinline]] void stop_if_python_exits(const std::function<void()>& call) {
  struct Guard {
    bool returned = false;
    int exceptions = std::uncaught_exceptions();
    ~Guard() {
      while (!returned && std::uncaught_exceptions() == exceptions) {
        std::this_thread::sleep_for(std::chrono::hours(1));
      }
    }
  } guard;
  call();
  guard.returned = true;
}

void check_signals() {
  if (!Py_IsInitialized()) return;
  with_gil([] {
    if (PyErr_CheckSignals()) throw nb::python_error();
  });
}

}  // namespace

void with_gil(const std::function<void()>& work) {
  if (!Py_IsInitialized() && !PyGILState_GetThisThreadState()) throw std::runtime_error("Python is exiting");
  stop_if_python_exits([&] {
    // nanobind's own guard is noexcept, and so would abort before ours is reached.
    struct Held {
      PyGILState_STATE state = PyGILState_Ensure();
      ~Held() { PyGILState_Release(state); }
    } held;
    stop_if_python_exits(work);
  });
}

Released::Released() : state_(PyEval_SaveThread()), polling_(check_signals) {}

Released::~Released() {
  stop_if_python_exits([&] { PyEval_RestoreThread(state_); });
}

}  // namespace bytemill
