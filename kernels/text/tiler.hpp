// From normalized text to tiles of segments.
#pragma once

#include "tables/tile.hpp"
#include "text/pipeline.hpp"

namespace bytemill {

// Parts passages into segments, and hands them on in order. In a pipeline without cuts, each piece is a
// segment.
class Tiler {
 public:
  explicit Tiler(const Pipeline& pipeline) : pipeline_(pipeline), walker_(pipeline) {}
  virtual ~Tiler() = default;

 protected:
  virtual void take_tile() = 0;
  virtual void take_oversized(std::string_view segment) = 0;

  void add_passage(const Text& passage);
  void add_in_parts(std::string_view passage);  // by the finer cuts
  void flush();

  const Pipeline& pipeline_;
  Walker walker_;
  Tile tile_;

 private:
  void add_segment(std::string_view segment);
  void add_cut(std::string_view passage, const Rules& cuts);

  size_t flushes_ = 0;
};

}  // namespace bytemill
