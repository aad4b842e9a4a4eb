// Segments, gathered a few kilobytes at a time, so that each pass over them is one tight loop.
#pragma once

#include "text/pipeline.hpp"

namespace bytemill {

// The text is a copy with room after it, so that loops may read whole vectors.
struct Tile {
  static constexpr size_t kSize = 8 << 10;
  static constexpr size_t kRun = 32;  // loops read this many segments at once, so empty ones follow the last

  alignas(64) uint8_t bytes[kSize + 128] = {};
  uint16_t bounds[kSize + 72] = {};
  size_t count = 0;

  size_t size() const { return bounds[count]; }
  std::string_view operator[](size_t segment) const {
    return {reinterpret_cast<const char*>(bytes) + bounds[segment],
            size_t(bounds[segment + 1] - bounds[segment])};
  }
};

// Parts spans into segments, and hands them on in order. In a pipeline without cuts, each piece is a segment.
class Tiler {
 public:
  explicit Tiler(const Pipeline& pipeline) : pipeline_(pipeline), walker_(pipeline) {}
  virtual ~Tiler() = default;

 protected:
  virtual void take_tile() = 0;
  virtual void take_oversized(std::string_view segment) = 0;

  void add_span(const Text& span);
  void flush();

  template <class OnPiece>
  void split_segment(std::string_view segment, const OnPiece& on_piece) {
    if (!pipeline_.cuts) return on_piece(segment);
    walker_.pieces({segment}, [&](const Text& piece) { on_piece(piece.bytes); });
  }

  const Pipeline& pipeline_;
  Walker walker_;
  Tile tile_;

 private:
  void add_segment(std::string_view segment);

  size_t flushes_ = 0;
};

}  // namespace bytemill
