// Showing the thread sanitizer that Python's allocator orders the two uses of a block that it gives out
// again.
//
// Free-threaded Python allows only its own allocator, which is not instrumented. It gives each thread
// segments of 32 MiB, and another thread takes them over when that one ends. The sanitizer would take the new
// owner's first write for a race with the old owner's last. So freeing a block releases its segment, and
// getting one acquires it. Threads that keep to their own segments stay unordered.
#include <Python.h>
#include <sanitizer/tsan_interface.h>

#include <cstdint>

namespace {

void* segment_of(void* block) {
  return reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(block) >> 25 << 25);
}

void* taken(void* block) {
  if (block) __tsan_acquire(segment_of(block));
  return block;
}

void* given(void* block) {
  if (block) __tsan_release(segment_of(block));
  return block;
}

template <PyMemAllocatorDomain kDomain>
void watch() {
  static PyMemAllocatorEx inner;
  PyMem_GetAllocator(kDomain, &inner);
  PyMemAllocatorEx outer{
      inner.ctx, [](void* context, size_t size) { return taken(inner.malloc(context, size)); },
      [](void* context, size_t count, size_t size) { return taken(inner.calloc(context, count, size)); },
      [](void* context, void* block, size_t size) {
        return taken(inner.realloc(context, given(block), size));
      },
      [](void* context, void* block) { inner.free(context, given(block)); }};
  PyMem_SetAllocator(kDomain, &outer);
}

}  // namespace

extern "C" void show_reused_memory() {
  watch<PYMEM_DOMAIN_MEM>();
  watch<PYMEM_DOMAIN_OBJ>();
}
