#include "text/matches.hpp"

#include "base/parallel.hpp"
#include "base/utf8.hpp"
#include "simd/loops.hpp"

namespace bytemill {

void Matches::scan(size_t from) {
  constexpr size_t kWindow = 64 + 2, kMostBlocks = 1 << 14;
  const uint8_t* start = bytes_of(text_) + from;
  const size_t left = text_.size() - from;
  uint8_t padded[kWindow];
  if (left < kWindow) {
    std::memset(padded, Rules::kPastEnd, kWindow);
    start = static_cast<uint8_t*>(std::memcpy(padded, start, left));
  }
  const size_t blocks = left < kWindow ? 1 : std::min(kMostBlocks, (left - 2) / 64);
  const size_t scanned = loops().find(rules_, start, blocks, mask_);
  end_ = from + 64 * scanned;
  if (scanned == kMostBlocks) checkpoint();
}

}  // namespace bytemill
