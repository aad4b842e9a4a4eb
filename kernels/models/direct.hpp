// What the models share that encode each piece as soon as it is added.
#pragma once

#include "models/model.hpp"
#include "tables/merge_table.hpp"

namespace bytemill {

// Where the tokens of a piece go. Their ranges are kept only when it is traced.
struct TokenSink {
  Ids& ids;
  std::vector<Range>* ranges;

  void add(uint32_t id, Range range) {
    ids.push(id);
    if (ranges) ranges->push_back(range);
  }

  void take_back(size_t count) {
    ids.size -= count;
    if (ranges) ranges->resize(ranges->size() - count);
  }
};

// As in tokenizers, a model without an unknown token is an error only for a text that needs one.
inline uint32_t required_unknown(uint32_t id) {
  if (id != kNoToken) return id;
  throw LimitError(
      "the vocabulary cannot spell a part of the text, and has no unknown token to stand for it");
}

class DirectSession : public Model::Session {
 public:
  void add(std::string_view piece) override {
    const size_t before = ids_.size;
    encode(piece, {ids_, nullptr});
    counts_.push(ids_.size - before);
  }

  void finish(Ids& ids, Buffer<uint32_t>& counts) override {
    ids.append(ids_.data(), ids_.size);
    counts.append(counts_.data(), counts_.size);
    ids_.size = counts_.size = 0;
  }

  void trace(std::string_view piece, Ids& ids, std::vector<Range>& ranges) final {
    encode(piece, {ids, &ranges});
  }

  size_t held() const override { return sizeof(uint32_t) * (ids_.capacity() + counts_.capacity()); }

 protected:
  virtual void encode(std::string_view piece, TokenSink sink) = 0;

  Ids ids_;
  Buffer<uint32_t> counts_;
};

}  // namespace bytemill
