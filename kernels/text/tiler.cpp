#include "text/tiler.hpp"

#include "simd/loops.hpp"

namespace bytemill {

void Tiler::flush() {
  std::fill_n(tile_.bounds + tile_.count + 1, 2 * Tile::kRun, tile_.size());
  take_tile();
  tile_.count = 0;
  if (++flushes_ % 16 == 0) checkpoint();
}

void Tiler::add_segment(std::string_view segment) {
  if (tile_.size() + segment.size() > Tile::kSize) flush();
  if (segment.size() > Tile::kSize) return take_oversized(segment);
  const size_t start = tile_.size();
  std::memcpy(tile_.bytes + start, segment.data(), segment.size());
  tile_.bounds[++tile_.count] = start + segment.size();
}

void Tiler::add_passage(const Text& passage) {
  if (!pipeline_.cuts) return walker_.pieces(passage, [&](const Text& piece) { add_segment(piece.bytes); });
  add_cut(passage.bytes, *pipeline_.cuts);
}

void Tiler::add_in_parts(std::string_view passage) {
  if (!passage.empty() && pipeline_.is_later_part(passage)) {
    if (char spaced[512];
        passage.size() < sizeof spaced) {  // For a short one, a copy beats the search below.
      spaced[0] = ' ';
      return add_cut({spaced, 1 + passage.copy(spaced + 1, passage.size())}, *pipeline_.finer_cuts);
    }
    const size_t size = std::min(passage.size(), Matches(*pipeline_.finer_cuts, passage).next(0) + 1);
    add_segment(" " + std::string(passage.substr(0, size)));
    passage.remove_prefix(size);
  }
  add_cut(passage, *pipeline_.finer_cuts);
}

void Tiler::add_cut(std::string_view passage, const Rules& cuts) {
  for (std::string_view rest = passage; !rest.empty();) {
    const size_t start = tile_.size(), size = std::min(rest.size(), Tile::kSize - start);
    const bool fits = size == rest.size();
    std::memcpy(tile_.bytes + start, rest.data(), size);
    tile_.bytes[start + size] = Rules::kPastEnd;
    // A rule reads three bytes, and the third may be past the end only where the passage does end.
    const size_t windows = size - std::min<size_t>(size, fits ? 1 : 2);
    tile_.count += loops().cut(cuts, tile_.bytes, start, windows, tile_.bounds + tile_.count + 1);
    if (fits) tile_.bounds[++tile_.count] = start + size;
    rest.remove_prefix(tile_.size() - start);
    if (tile_.count == 0) {
      const size_t end = std::min(rest.size(), Matches(cuts, rest).next(windows) + 1);
      add_segment(rest.substr(0, end));
      rest.remove_prefix(end);
    } else if (!fits) {
      flush();
    }
  }
}

}  // namespace bytemill
