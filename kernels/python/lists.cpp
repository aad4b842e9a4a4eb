// Ids as Python lists.
#include "python/lists.hpp"

#include <atomic>

#include "base/fork.hpp"

namespace bytemill {
namespace {

// All lists share one immortal int object for each id, and those lie in one array, as Python's own small
// ints do. So filling a list is arithmetic: no object is allocated, looked up, or touched to count the
// reference. The objects are made a block at a time, on first use.
constexpr uint32_t kSharedIds = 1 << 19, kBlock = 128;
PyLongObject integers[kSharedIds];
// The last stays false, and stands for all greater ids.
constinit std::atomic<bool> made[kSharedIds / kBlock + 1];
ForkSafeMutex making;

// The lowest ids stay the objects that Python gives, because it promises that there is only one of each.
constexpr uint32_t kSmallIds = 1152;
constinit PyObject* small[kSmallIds + 1] = {};

// Python 3.12 and later take an object with this count to be immortal, with the GIL or without. Earlier
// ones count down from it as lists are freed, which would take centuries to reach zero.
constexpr Py_ssize_t kImmortal = Py_ssize_t{1} << 62 | 0xC0000000;

PyObject* new_integer(uint32_t id) {
  PyObject* object = PyLong_FromUnsignedLong(id);
  if (!object) throw nb::python_error();
  return object;
}

[[gnu::noinline]] void make_block(uint32_t block) {
  std::lock_guard lock(making);
  if (made[block]) return;
  for (uint32_t id = block * kBlock; id < (block + 1) * kBlock; ++id) {
    PyObject* object = new_integer(id);
    if (id < kSmallIds) {
      small[id] = object;
    } else {
      // An int of one digit holds no pointer but its type's, so a copy of its bytes is an int too.
      std::memcpy(&integers[id], object, PyLong_Type.tp_basicsize + PyLong_Type.tp_itemsize);
      Py_DECREF(object);
      object = reinterpret_cast<PyObject*>(&integers[id]);
    }
    Py_SET_REFCNT(object, kImmortal);
  }
  made[block] = true;
}

nb::list to_lists(Column<const uint32_t> ids, Column<const int64_t> offsets) {
  nb::list lists;
  for (size_t i = 1; i < offsets.size(); ++i) {
    if (offsets(i - 1) < 0 || offsets(i - 1) > offsets(i) || size_t(offsets(i)) > ids.size()) {
      throw nb::value_error("the offsets do not fit the ids");
    }
    lists.append(to_list({ids.data() + offsets(i - 1), ids.data() + offsets(i)}));
    if (PyErr_CheckSignals()) throw nb::python_error();
  }
  return lists;
}

}  // namespace

nb::object to_list(std::span<const uint32_t> ids) {
  nb::object list = nb::steal(PyList_New(ids.size()));
  if (!list) throw nb::python_error();
  PyObject** item = PySequence_Fast_ITEMS(list.ptr());
  for (const uint32_t id : ids) {
    if (!made[std::min(id, kSharedIds) / kBlock].load(std::memory_order_acquire)) [[unlikely]] {
      if (id >= kSharedIds) {
        *item++ = new_integer(id);
        continue;
      }
      make_block(id / kBlock);
    }
    // Both are computed, since a branch between them would often be mispredicted.
    PyObject* const choices[2] = {reinterpret_cast<PyObject*>(&integers[id]), small[std::min(id, kSmallIds)]};
    *item++ = choices[id < kSmallIds];
  }
  return list;
}

void bind_lists(nb::module_& module) { module.def("to_lists", &to_lists); }

}  // namespace bytemill
