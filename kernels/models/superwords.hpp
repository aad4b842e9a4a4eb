// BPE whose late merges join words, as SuperBPE's do. Its pieces are sentences, which no cache would hold.
//
// All early merges rank before all late ones, and none is built on a late one. So the early ones can be made
// first, in segments that are words, and cached. The late ones are then made in the row of those ids:
//
//     segments    Out | of | the | way | ... | 12
//     first step  Out  of  the  way  #  ...  #  #  12  #      # is kNoToken, on both sides of each match
//     links           -   -    -                              the neighbours that some late merge may join
//     last step   Out  of-the  way  ...  12
#pragma once

#include "models/model.hpp"
#include "tables/words.hpp"
#include "text/pipeline.hpp"

namespace bytemill {

// As a model, it takes the first step. Its "pieces" are the segments of `words`.
class Superwords final : public Model {
 public:
  // `links` has the pairs of early tokens that meet in the middle of a late merge, one after the other.
  Superwords(const Pipeline& words, Matcher matcher, const Model& early, MergeTable late,
             std::span<const uint32_t> links, std::vector<uint32_t> bounds);

  std::unique_ptr<Session> session() const override;

  // The tokenizer's pipeline without its split. Its cuts are those that no match and no early merge crosses.
  const Pipeline& words;
  // Token `id` covers `bounds[id + 1] - bounds[id]` bytes. Where tokens cover all text, that gives the
  // offsets.
  const std::vector<uint32_t> bounds;

 private:
  friend class Joiner;
  class FirstStep;

  // A bit for the hash of each link. One that is set by chance costs only time.
  struct Links {
    const uint64_t* bits;
    int shift;

    size_t place(uint32_t left, uint32_t right) const {
      return (uint64_t{left} << 32 | right) * 0x9E3779B97F4A7C15 >> shift;
    }
    uint64_t has(uint32_t left, uint32_t right) const {
      const size_t at = place(left, right);
      return bits[at / 64] >> at % 64 & 1;
    }
  };

  const Matcher matcher_;
  const Model& early_;
  const MergeTable late_;
  std::vector<uint64_t> bits_;
  Links links_;
};

// One thread's last step.
class Joiner {
 public:
  explicit Joiner(const Superwords& model) : model_(model) {}

  Ids waiting;  // from the first step

  // Makes the late merges in what is waiting, and appends the result to `ids`. Unless the passage has ended,
  // the tokens that may yet join what follows go on waiting.
  void join(bool ended, Ids& ids);
  // Appends a start and an end for each of the joined ids. The first starts at `position`, which moves on.
  void locate(std::span<const uint32_t> ids, uint32_t& position, Ids& spans) const;
  size_t held() const { return sizeof(uint32_t) * (waiting.capacity() + 4 * places_.capacity()); }

 private:
  const Superwords& model_;
  size_t linked_ = 0;  // so many of the first waiting tokens are known to be one run
  Words runs_;
  Ids places_, ends_;  // of each symbol of the runs in `waiting`, and of each run in the symbols
};

}  // namespace bytemill
