// Ids as Python lists.
#include "python/lists.hpp"

#include <nanobind/stl/vector.h>

#include <atomic>
#include <bit>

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
// `shifts` says how far each lies from its place in the array, and its last 0 stands for all other ids.
constexpr uint32_t kSmallIds = 1152;
constinit uintptr_t shifts[kSmallIds + 1] = {};

uintptr_t place_of(uint32_t id) { return reinterpret_cast<uintptr_t>(&integers[id]); }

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
      shifts[id] = reinterpret_cast<uintptr_t>(object) - place_of(id);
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

// Returns the end of the items that it wrote.
PyObject** write_items(std::span<const uint32_t> ids, PyObject** item) {
  for (const uint32_t id : ids) {
    if (!made[std::min(id, kSharedIds) / kBlock].load(std::memory_order_acquire)) [[unlikely]] {
      if (id >= kSharedIds) {
        *item++ = new_integer(id);
        continue;
      }
      make_block(id / kBlock);
    }
    *item++ = reinterpret_cast<PyObject*>(place_of(id) + shifts[std::min(id, kSmallIds)]);
  }
  return item;
}

nb::object blank_list(size_t size) {
  nb::object list = nb::steal(PyList_New(size));
  if (!list) throw nb::python_error();
  return list;
}

// `list` must be empty, and no other thread may know of it.
void move_items(nb::handle from, nb::handle list) {
  auto *source = reinterpret_cast<PyListObject*>(from.ptr()),
       *target = reinterpret_cast<PyListObject*>(list.ptr());
  std::swap(source->ob_item, target->ob_item);
  std::swap(source->allocated, target->allocated);
  Py_SET_SIZE(target, Py_SIZE(source));
  Py_SET_SIZE(source, 0);
}

// Most of the time for long lists goes to the first touch of their pages, and one call for them all is
// cheaper. The allocator keeps a block that was just freed, and serves the lists from it. glibc does so only
// from the second block of a size on.
void expect_items(size_t count) {
  const size_t size = count * sizeof(PyObject*);
  PyMem_Free(PyMem_Malloc(size));
  void* block = PyMem_Malloc(size);
  if (block) populate(block, size);
  PyMem_Free(block);
}

// Gives each list the items of make(start, end), for its two offsets among `count` values.
void fill_each(nb::list lists, Column<const int64_t> offsets, size_t count, auto make) {
  if (lists.size() + 1 != offsets.size()) throw nb::value_error("the offsets do not fit the lists");
  for (size_t i = 0; i < lists.size() && i + 1 < offsets.size(); ++i) {
    if (offsets(i) < 0 || offsets(i) > offsets(i + 1) || size_t(offsets(i + 1)) > count) {
      throw nb::value_error("the offsets do not fit the values");
    }
    const nb::object list = lists[i], full = make(offsets(i), offsets(i + 1));
    if (!PyList_CheckExact(list.ptr()) || Py_SIZE(list.ptr())) throw nb::value_error("a list is not empty");
    move_items(full, list);
    if (PyErr_CheckSignals()) throw nb::python_error();
  }
}

// Puts each document's ids, between `before` and `after`, into its list.
void fill_lists(nb::list lists, Column<const uint32_t> ids, Column<const int64_t> offsets,
                const std::vector<uint32_t>& before, const std::vector<uint32_t>& after) {
  fill_each(lists, offsets, ids.size(), [&](size_t start, size_t end) {
    const std::span own(ids.data() + start, ids.data() + end);
    nb::object full = blank_list(before.size() + own.size() + after.size());
    write_items(after, write_items(own, write_items(before, PySequence_Fast_ITEMS(full.ptr()))));
    return full;
  });
}

// Puts tuples of a start and an end into the lists. The texts of a batch have most of their spans in common,
// so equal ones mostly share a tuple.
void fill_pairs(nb::list lists, Column<const uint32_t> bounds, Column<const int64_t> offsets) {
  struct Made {
    uint64_t span;
    PyObject* tuple;  // A list holds it.
  };
  std::vector<Made> made(std::bit_ceil(std::min<size_t>(bounds.size() / 8 + 1, 1 << 16)));
  fill_each(lists, offsets, bounds.size() / 2, [&](size_t start, size_t end) {
    nb::object full = blank_list(end - start);
    PyObject** item = PySequence_Fast_ITEMS(full.ptr());
    for (const uint32_t* span = bounds.data() + 2 * start; span < bounds.data() + 2 * end; span += 2) {
      Made& known = made[(15 * span[0] + span[1]) & (made.size() - 1)];
      if (known.tuple && known.span == load<uint64_t>(span)) {
        *item++ = Py_NewRef(known.tuple);
        continue;
      }
      nb::object tuple = nb::steal(PyTuple_New(2));
      if (!tuple) throw nb::python_error();
      write_items({span, 2}, PySequence_Fast_ITEMS(tuple.ptr()));
      PyObject_GC_UnTrack(tuple.ptr());  // The collector would do so too, when it first met the tuple.
      known = {load<uint64_t>(span), *item++ = tuple.release().ptr()};
    }
    return full;
  });
}

}  // namespace

nb::object to_list(std::span<const uint32_t> ids) {
  nb::object list = blank_list(ids.size());
  write_items(ids, PySequence_Fast_ITEMS(list.ptr()));
  return list;
}

void bind_lists(nb::module_& module) {
  module.def("expect_items", &expect_items);
  module.def("fill_lists", &fill_lists);
  module.def("fill_pairs", &fill_pairs);
}

}  // namespace bytemill
