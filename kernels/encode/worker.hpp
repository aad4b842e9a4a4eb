// One thread's share of encoding: look segments up, merge the new ones, and write out the ids in order.
#pragma once

#include "encode/segments.hpp"
#include "text/tiler.hpp"

namespace bytemill {

struct Options {
  AllowedSpecials specials;
  std::vector<uint32_t> before, after;  // around each document
  size_t limit = SIZE_MAX;              // on the ids between those
};

// Some consecutive parts, encoded.
struct Encoded {
  Ids ids;
  std::vector<int64_t> ends;  // of the texts that end here

  void clear() { ids.size = 0, ends.clear(); }
};

class Worker : Tiler {
 public:
  Worker(const Pipeline& pipeline, const Model& model, const Packing& packing, Cache& cache)
      : Tiler(pipeline), model_(model.session()), packing_(packing), segments_(tile_, walker_, *model_, packing, cache) {}

  // With a limit, a part must be a whole document. `encoded` is complete only after `finish`.
  void add(const Part& part, const Options& options);
  void finish() { flush(); }
  // Lets go of the cache, and says whether the worker is small enough to keep.
  bool rest();

  // The slow way, which also gives each id's bytes in the text.
  void trace(std::string_view text, const AllowedSpecials& specials, std::vector<Range>& origins);

  Encoded encoded;

 private:
  static constexpr uint32_t kEnd = UINT32_MAX;

  // An id that is not from the model, or kEnd, which comes before a segment of the tile.
  struct Mark {
    uint32_t segment, id;
  };

  void mark(uint32_t id);
  void add_text(const Part& part, const AllowedSpecials& specials);
  void add_up_to_limit(const Part& part, const Options& options);
  void take_tile() override;
  void take_oversized(std::string_view segment) override;

  const std::unique_ptr<Model::Session> model_;
  const Packing& packing_;
  std::vector<Mark> marks_;
  SegmentEncoder segments_;
};

}  // namespace bytemill
