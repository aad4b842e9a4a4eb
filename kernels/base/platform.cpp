#include "base/platform.hpp"

#include <cstdint>
#include <vector>

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
#else
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>
#endif

namespace bytemill::platform {

#ifdef __x86_64__

bool has_avx2() {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("aes");
}

bool has_avx512() {
  return has_avx2() && __builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("avx512vbmi2");
}

#else

bool has_avx2() { return false; }
bool has_avx512() { return false; }

#endif

#ifdef _WIN32

// Windows counts these pages against its limit at once, but it too gives them memory only on first touch.
void* map_pages(size_t size) { return VirtualAlloc(nullptr, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE); }
void unmap_pages(void* start, size_t) { VirtualFree(start, 0, MEM_RELEASE); }

namespace {

constexpr DWORD kSharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

bool read_handle(HANDLE file, size_t offset, char* out, size_t size) {
  OVERLAPPED place{};
  place.Offset = DWORD(offset);
  place.OffsetHigh = DWORD(offset >> 32);
  DWORD count = 0;
  return file != INVALID_HANDLE_VALUE && ReadFile(file, out, size, &count, &place) && count == size;
}

}  // namespace

bool read_at(int descriptor, size_t offset, char* out, size_t size) {
  // A descriptor means something only to Python's C library, which need not be the one that MinGW links.
  const auto found = GetProcAddress(GetModuleHandleW(L"ucrtbase.dll"), "_get_osfhandle");
  if (!found) return false;
  const auto handle_of = reinterpret_cast<HANDLE (*)(int)>(reinterpret_cast<void*>(found));
  // Reads through one handle would take turns, and move its position.
  const HANDLE file = ReOpenFile(handle_of(descriptor), GENERIC_READ, kSharing, 0);
  if (file == INVALID_HANDLE_VALUE) return false;
  const bool whole = read_handle(file, offset, out, size);
  CloseHandle(file);
  return whole;
}

OpenFile::OpenFile(const char* path) {
  std::vector<wchar_t> wide(MultiByteToWideChar(CP_UTF8, 0, path, -1, nullptr, 0) + 1);
  MultiByteToWideChar(CP_UTF8, 0, path, -1, wide.data(), int(wide.size()));
  const HANDLE file = CreateFileW(wide.data(), GENERIC_READ, kSharing, nullptr, OPEN_EXISTING, 0, nullptr);
  handle_ = std::ptrdiff_t(file);
}

OpenFile::~OpenFile() {
  if (HANDLE(handle_) != INVALID_HANDLE_VALUE) CloseHandle(HANDLE(handle_));
}

bool OpenFile::read_at(size_t offset, char* out, size_t size) const {
  return read_handle(HANDLE(handle_), offset, out, size);
}

void on_fork(void (*)(), void (*)(), void (*)()) {}

#else

void* map_pages(size_t size) {
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON | MAP_NORESERVE, -1, 0);
  return start == MAP_FAILED ? nullptr : start;
}

void unmap_pages(void* start, size_t size) { munmap(start, size); }

bool read_at(int descriptor, size_t offset, char* out, size_t size) {
  return pread(descriptor, out, size, offset) == ssize_t(size);
}

OpenFile::OpenFile(const char* path) : handle_(open(path, O_RDONLY | O_CLOEXEC)) {}

OpenFile::~OpenFile() {
  if (handle_ >= 0) close(int(handle_));
}

bool OpenFile::read_at(size_t offset, char* out, size_t size) const {
  return platform::read_at(int(handle_), offset, out, size);
}

void on_fork(void (*before)(), void (*in_parent)(), void (*in_child)()) {
  pthread_atfork(before, in_parent, in_child);
}

#endif

#ifdef __linux__

namespace {

// MADV_POPULATE_WRITE, which the old headers that wheels are built with lack. Linux before 5.14 refuses it.
constexpr int kPopulateWrite = 23;

void advise(void* start, size_t size, int advice) {
  const size_t into_page = reinterpret_cast<uintptr_t>(start) % getpagesize();
  madvise(static_cast<char*>(start) - into_page, size + into_page, advice);
}

}  // namespace

void advise_huge_pages(void* start, size_t size) { advise(start, size, MADV_HUGEPAGE); }
void advise_writing(void* start, size_t size) { advise(start, size, kPopulateWrite); }

#else

void advise_huge_pages(void*, size_t) {}
void advise_writing(void*, size_t) {}

#endif

}  // namespace bytemill::platform
