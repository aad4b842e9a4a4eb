// The ids of a tile's segments: from the thread's recent table, from the shared table, or from the model.
#pragma once

#include "encode/cache.hpp"
#include "encode/spans.hpp"
#include "text/batch_splitter.hpp"

namespace bytemill {

class SegmentEncoder {
 public:
  SegmentEncoder(const Tile& tile, Walker& walker, Model::Session& model, const Packing& packing,
                 Cache& cache, std::span<const uint8_t> lengths)
      : tile_(tile),
        walker_(walker),
        model_(model),
        packing_(packing),
        cache_(cache),
        locator_(walker, model, lengths),
        splitter_(walker.pipeline()) {}

  // A payload for each segment of the tile. They last until the next call.
  const Payload* encode();
  // Lets go of a shared table that is full, so that an idle thread does not keep it alive. One in use is
  // kept, since taking it again would write to memory that all threads share.
  void rest() {
    if (table_ && table_->full()) table_.reset();
  }
  size_t table_number() const { return known_table_; }

  bool in_bulk = false;  // The text is a corpus's, and not a prompt, which may well be sent again.

 private:
  // A segment that is not in the recent table.
  struct Search {
    Key key;
    uint64_t hash;
    const Entry* candidate;
    uint32_t segment;
    uint32_t size;  // of a new segment, in ids
  };
  // A segment that equals an earlier one of the tile, which is being sought.
  struct Repeat {
    uint16_t segment, first;
  };

  void refresh_table();
  void list_short_misses();
  void list_long_misses();
  void search_table();
  void run_model(Ids& ids);
  void locate_new();
  void store_new();

  const Tile& tile_;
  Walker& walker_;
  Model::Session& model_;
  const Packing& packing_;
  Cache& cache_;
  Locator locator_;
  BatchSplitter splitter_;
  Pieces pieces_;

  std::shared_ptr<Table> table_;
  size_t known_table_ = 0;  // the number of the table that `claimed_` and `recent_` point into
  std::span<char> claimed_;
  Recent<Payload> recent_;
  Ids new_ids_, plain_ids_;
  Buffer<uint32_t> counts_;

  size_t short_searches_, search_count_, repeat_count_;
  Misses misses_;
  Payload payloads_[Tile::kSize + Tile::kRun];
  Search searches_[Tile::kSize + 1];
  Repeat repeats_[Tile::kSize + 1];
};

}  // namespace bytemill
