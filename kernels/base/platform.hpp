// All that differs between operating systems and processors. No other file of the kernels has an #if.
#pragma once

#include <cstddef>

namespace bytemill::platform {

enum class Processor { kX86, kArm, kOther };

#if defined(__x86_64__)
constexpr Processor kProcessor = Processor::kX86;
#elif defined(__aarch64__)
constexpr Processor kProcessor = Processor::kArm;
#else
constexpr Processor kProcessor = Processor::kOther;
#endif

// Whether the processor and the system run all the instructions that these sets of loops use.
bool has_avx2();
bool has_avx512();

// Zeroed pages that take no memory until they are touched, or null if the system refuses.
void* map_pages(size_t size);
void unmap_pages(void* start, size_t size);

// Hints, which change no content. A system that lacks them does nothing.
void advise_huge_pages(void* start, size_t size);
void advise_writing(void* start, size_t size);

// Reads under 2 GiB from a file that Python has open, and leaves its position alone. Returns false if the
// file ends first, or cannot be read.
bool read_at(int descriptor, size_t offset, char* out, size_t size);

// A file that is open for reading while this lives. Its path is as Python's `os.fsencode` gives it.
class OpenFile {
 public:
  explicit OpenFile(const char* path);
  OpenFile(const OpenFile&) = delete;
  ~OpenFile();
  // Reads under 2 GiB. Returns false if the file ends first, or could not be opened or read.
  bool read_at(size_t offset, char* out, size_t size) const;

 private:
  std::ptrdiff_t handle_;
};

// Has the three called around every fork, on a system that can fork.
void on_fork(void (*before)(), void (*in_parent)(), void (*in_child)());

}  // namespace bytemill::platform
