// One thread's share of encoding: look segments up, merge the new ones, and write out the ids in order.
#pragma once

#include "encode/cache.hpp"
#include "models/model.hpp"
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
      : Tiler(pipeline), model_(model.session()), packing_(packing), cache_(cache) {}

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
  // A segment that is not recent.
  struct Search {
    Key key;
    uint64_t hash;
    const Entry* candidate;
    uint32_t segment, pieces;
  };

  void mark(uint32_t id);
  void add_text(const Part& part, const AllowedSpecials& specials);
  void add_up_to_limit(const Part& part, const Options& options);
  void take_tile() override;
  void take_oversized(std::string_view segment) override;
  void refresh_table();
  std::span<Search> search_table(std::span<const uint16_t> segments);
  void merge_misses(std::span<Search> misses);

  const std::unique_ptr<Model::Session> model_;
  const Packing& packing_;
  Cache& cache_;
  std::vector<Mark> marks_;
  Ids merged_;
  Buffer<uint32_t> counts_;
  std::shared_ptr<Table> table_;
  size_t known_table_ = 0;  // the number of the one that the next two point into
  std::span<char> claimed_;
  Recent<Payload> recent_;
  Payload payloads_[Tile::kSize + Tile::kRun];
  uint16_t missed_[Tile::kSize + 64];
  Search searches_[Tile::kSize];
};

}  // namespace bytemill
