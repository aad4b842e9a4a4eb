// Splits many segments into pieces at once.
#pragma once

#include <array>

#include "tables/pieces.hpp"
#include "text/pipeline.hpp"

namespace bytemill {

// A search for one match ends at a place that no processor can predict. But nearly every match ends just
// where its search does, and the next search starts with the same character. So a split can be one automaton
// that reads each character once, and notes the ends of pieces without a branch. The rare text in which a
// search would have to go back is split the ordinary way.
class BatchSplitter {
 public:
  explicit BatchSplitter(const Pipeline& pipeline);

  // False if some step of the pipeline is not such a split.
  bool usable() const { return usable_; }
  // Replaces the segments by their pieces.
  void split(Pieces& pieces);

 private:
  // A state is twice a number, plus one if a piece ended before the character that led to it.
  using State = uint8_t;
  static constexpr State kMustGoBack = 0, kBeforeText = 252, kInGap = 254;

  struct Stage {
    explicit Stage(const Split& split);

    const Split& split;
    const Automaton& automaton;
    std::vector<std::array<State, 256>> next;  // by class, and then by state
    std::array<uint8_t, 256> classes;          // of the ASCII bytes and the separator
  };

  size_t find_ends(const Stage& stage, const Pieces& texts, size_t start);
  void apply(const Stage& stage, const Pieces& texts, Pieces& pieces);

  std::vector<Stage> stages_;
  bool usable_ = true;
  Buffer<uint32_t> ends_;
  Pieces spare_;
};

}  // namespace bytemill
