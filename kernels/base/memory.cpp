#include "base/memory.hpp"

#include "base/platform.hpp"

namespace bytemill {

void prefer_huge_pages(void* start, size_t size) {
  if (size >= kHugePage) platform::advise_huge_pages(start, size);
}

void populate(void* start, size_t size) {
  if (size >= 1 << 15) platform::advise_writing(start, size);
}

Pages::Pages(size_t size) {
  const size_t slack = size >= kHugePage ? kHugePage : 0;
  mapped_ = std::max<size_t>(1, size + slack);
  mapping_ = platform::map_pages(mapped_);
  if (!mapping_) throw std::bad_alloc();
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
  if (mapping_) platform::unmap_pages(mapping_, mapped_);
}

}  // namespace bytemill
