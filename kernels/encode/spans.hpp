// Offsets through the caches. For them an encoder caches located ids: each also says how far after the
// token before it its own starts, and how long it is. They move through the tables like any ids, and a
// running sum then turns them into spans.
//
//   bits  0-20  the id          A token that does not fit this is led or followed by steps: located ids
//   bits 21-23  the gap         whose id is kNoToken, whose gap says which step it is, and whose length
//   bits 24-31  the length      says by how many bytes.
#pragma once

#include <span>

#include "models/model.hpp"
#include "text/pipeline.hpp"

namespace bytemill {

// Ids with the spans of text that they stand for, found by following every piece through the model.
struct Trace {
  Ids ids;
  std::vector<Range> ranges;

  // Starts anew with one piece. The ranges are in the text that the piece stems from.
  void follow(const Text& piece, Model::Session& model);
};

class Locator {
 public:
  // `lengths` is empty, or has for each id how many bytes it covers, with 0 where that is not fixed.
  Locator(Walker& walker, Model::Session& model, std::span<const uint8_t> lengths)
      : walker_(walker), model_(model), lengths_(lengths) {}

  // Whether `append` can save work if it is given the segment's plain ids.
  bool uses_ids() const { return !lengths_.empty(); }
  void append(std::string_view segment, std::span<const uint32_t> ids, Ids& located);

 private:
  Walker& walker_;
  Model::Session& model_;
  std::span<const uint8_t> lengths_;
  Trace trace_;
};

// Turns the located ids from `first` on into plain ones, and appends a start and an end for each to `spans`.
// `position` is where the token before them ended, and moves on.
void unpack_spans(Ids& ids, size_t first, uint32_t& position, Ids& spans);

// Counts spans in characters instead of bytes. `text` holds them all, and starts at `first_byte` and
// `first_character` of its document. A token that is part of a character gets the whole of it.
void count_in_characters(std::span<uint32_t> spans, std::string_view text, uint32_t first_byte,
                         uint32_t first_character, Ids& scratch);

size_t count_characters(std::string_view text);

}  // namespace bytemill
