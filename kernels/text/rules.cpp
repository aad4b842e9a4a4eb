#include "text/rules.hpp"

#include <cstring>
#include <stdexcept>

#include "simd/loops.hpp"
#include "text/parallel.hpp"
#include "text/utf8.hpp"

namespace bytemill {

Rules::Rules(std::string_view three_tables) {
  if (three_tables.size() != sizeof tables) throw std::invalid_argument("rules are three tables of 256");
  std::memcpy(tables, three_tables.data(), sizeof tables);
  for (int place = 0; place < 3; ++place) {
    for (int byte = 0; byte < 256; ++byte) {
      changes[place][byte] = tables[place][byte] ^ (byte % 128 < 16 ? 0 : tables[place][byte - 16]);
    }
  }
}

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
