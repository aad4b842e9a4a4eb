// Encodes a text once, and then says where its tokens lie, and how many any part of it has on its own.
#pragma once

#include "encode/encoder.hpp"

namespace bytemill {

class Ruler {
 public:
  // The worker is one of an encoder for offsets. `unguarded` encodes as the model's own library does.
  Ruler(const Pipeline& pipeline, Worker& worker, Encoder* unguarded);
  Ruler(const Ruler&) = delete;

  // `room` is the most ids of a part that is worth counting.
  void measure(std::string_view text, size_t room);

  // The tokens of the whole text. For a part they are only an estimate, since its edges encode differently
  // once their neighbours are gone: " tokenizer" may be one token and "tokenizer" two.
  size_t tokens() const { return spans_.size / 2; }
  size_t start_of(size_t token) const { return spans_.data()[2 * token]; }
  size_t started_before(size_t at) const { return bisect(0, at); }
  size_t ended_by(size_t at) const { return bisect(1, at + 1); }

  // The exact number of ids of a part that is encoded alone. Between two cuts it has those of the whole text,
  // so only what lies outside its first and its last notch is encoded again.
  //
  // Where the text spells a special token, it is the most that the part has with that token taken either way:
  // T5 reads "a</s>b" as "▁a", "</s>", "▁", "b".
  size_t count(size_t start, size_t end);

  size_t counted_bytes = 0;     // of all the parts that `count` was given
  bool spells_special = false;  // of the text that was measured; its counts then need `unguarded`

 private:
  size_t bisect(size_t side, size_t at) const;
  void add(size_t start, size_t end, bool resumed);
  void clear_worker();
  size_t count_unguarded(size_t start, size_t end, const Options& options);

  const Pipeline& pipeline_;
  Worker& worker_;
  Encoder* const unguarded_;
  Options plain_{}, as_text_, as_tokens_;
  bool may_spell_ = false;  // any added token, in the text that was measured
  std::string_view text_;
  Ids spans_;
  // The notches are the text's two ends and some cuts between them. Each has the number of ids before it.
  std::vector<size_t> notches_, ids_before_;
  mutable size_t notch_ = 0, token_ = 0;  // those that were found last
};

}  // namespace bytemill
