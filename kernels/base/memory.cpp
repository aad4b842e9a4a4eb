#include "base/memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

namespace bytemill {
namespace {

[[maybe_unused]] void advise(void* start, size_t size, int advice) {
  const size_t into_page = reinterpret_cast<uintptr_t>(start) % getpagesize();
  madvise(static_cast<char*>(start) - into_page, size + into_page, advice);
}

}  // namespace

void prefer_huge_pages([[maybe_unused]] void* start, [[maybe_unused]] size_t size) {
#ifdef MADV_HUGEPAGE
  if (size >= kHugePage) advise(start, size, MADV_HUGEPAGE);
#endif
}

void populate([[maybe_unused]] void* start, [[maybe_unused]] size_t size) {
#ifdef MADV_POPULATE_WRITE
  if (size >= 1 << 15) advise(start, size, MADV_POPULATE_WRITE);
#endif
}

Pages::Pages(size_t size) {
  const size_t slack = size >= kHugePage ? kHugePage : 0;
  mapped_ = std::max<size_t>(1, size + slack);
  mapping_ =
      mmap(nullptr, mapped_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping_ == MAP_FAILED) throw std::bad_alloc();
  start_ = static_cast<char*>(mapping_) + (slack ? -reinterpret_cast<uintptr_t>(mapping_) % slack : 0);
}

Pages Pages::scattered(size_t size) {
  if (size >= kHugePage / 2) size = (size + kHugePage - 1) / kHugePage * kHugePage;
  Pages pages(size);
  prefer_huge_pages(pages.start_, size);
  return pages;
}

Pages& Pages::operator=(Pages&& other) noexcept {
  std::swap(mapping_, other.mapping_), std::swap(start_, other.start_), std::swap(mapped_, other.mapped_);
  return *this;
}

Pages::~Pages() {
  if (mapping_) munmap(mapping_, mapped_);
}

}  // namespace bytemill
