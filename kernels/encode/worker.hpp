// One thread's share of encoding: it parts texts into segments, and writes out their ids in order.
#pragma once

#include "encode/segments.hpp"
#include "models/superwords.hpp"
#include "text/tiler.hpp"

namespace bytemill {

struct Options {
  AllowedSpecials specials;
  std::vector<uint32_t> before, after;  // around each document
  size_t limit = SIZE_MAX;              // on the ids between those
  bool unguarded = false;  // the caller is to choose the encoder whose model may give special tokens
};

// What an encoder that gives spans is asked for.
struct SpanOptions {
  bool in_characters = false;
  bool words = false;  // the number of each token's piece in its document; this goes without the caches
};

// Some consecutive parts, encoded.
struct Encoded {
  Ids ids;
  std::vector<int64_t> ends;  // of the texts that end here

  void clear() {
    ids.size = 0;
    ends.clear();
  }
};

class Worker : Tiler {
 public:
  static constexpr uint32_t kNoWord = UINT32_MAX;

  // With `superwords`, those take the place of the model.
  Worker(const Pipeline& pipeline, const Model& model, const Superwords* superwords, const Packing& packing,
         Cache& cache, std::span<const uint8_t> lengths);

  // With a limit or with words, a part must be a whole document. The results are complete after `finish`.
  void add(const Part& part, const Options& options);
  void finish();
  // For a chained model, a task that starts inside a document calls `put_off_opening` first. The ids up to
  // the end of that passage are then left out, until `settle_opening` gets what the task before has carried
  // there.
  void put_off_opening() { putting_off_ = true; }
  void settle_opening(Carry carry);
  // Lets go of a full cache, and says whether the worker is small enough to keep.
  bool rest();
  void expect_bulk() { segments_.in_bulk = true; }  // until it rests
  size_t table_number() const { return segments_.table_number(); }

  Encoded encoded;
  Carry carried;  // to the end of the last part, after `finish` and `settle_opening`

  // Only in an encoder for offsets.
  SpanOptions span_options;
  uint32_t characters_before = 0;  // in the document of the next part
  Encoded spans, words;            // two numbers for each id, and one

 private:
  // Something that is not from the model, and comes before a segment of the tile.
  struct Mark {
    enum Kind : uint8_t {
      kToken,
      kEndOfText,
      kStartOfPassage,
      kEndOfPassage,  // only with superwords
    };
    uint32_t segment, id;
    Kind kind;
    Range origin;
  };
  // A part whose spans are still in bytes.
  struct Counted {
    std::string_view bytes;
    uint32_t first_byte, first_character;
    size_t before, after;  // how many ids around it have no span
  };

  void mark(Mark::Kind kind, uint32_t id = 0, Range origin = {});
  void add_text(const Part& part, const AllowedSpecials& specials);
  void add_located(const Text& passage);
  void add_traced(const Text& text);
  void add_up_to_limit(const Part& part, const Options& options);
  void take_tile() override;
  void take_oversized(std::string_view segment) override;
  void write(const Payload* payloads, size_t count);
  void write(uint32_t id, Range origin);
  Ids& model_output() { return joiner_ ? joiner_->waiting : settles_ ? provisional_ : encoded.ids; }
  void join(bool ended);
  void settle(bool whole_pieces);

  const Pipeline& whole_;  // Its cuts hold for the final ids, which those of `pipeline_` may not.
  std::optional<Joiner> joiner_;
  const std::unique_ptr<Model::Session> model_;
  const Packing& packing_;
  const bool gives_spans_;  // from located ids, or with superwords from the lengths of the final tokens
  std::vector<Mark> marks_;
  SegmentEncoder segments_;

  uint32_t position_ = 0, word_ = 0;
  Trace trace_;
  std::vector<Counted> counted_;
  Ids scratch_;

  const bool settles_ = !packing_.located() && (pipeline_.chained || pipeline_.finer_cuts);
  Ids provisional_, opening_;
  Carry carry_;
  bool putting_off_ = false;
};

}  // namespace bytemill
