#include "encode/worker.hpp"

#include "simd/loops.hpp"

namespace bytemill {

Worker::Worker(const Pipeline& pipeline, const Model& model, const Superwords* superwords,
               const Packing& packing, Cache& cache, std::span<const uint8_t> lengths)
    : Tiler(superwords ? superwords->words : pipeline),
      whole_(pipeline),
      model_(superwords ? superwords->session() : model.session()),
      packing_(packing),
      gives_spans_(packing.located() || (superwords && !lengths.empty())),
      segments_(tile_, walker_, *model_, packing, cache, lengths) {
  if (superwords) joiner_.emplace(*superwords);
}

void Worker::mark(Mark::Kind kind, uint32_t id, Range origin) {
  marks_.push_back({uint32_t(tile_.count), id, kind, origin});
  if (marks_.size() == Tile::kSize) flush();
}

void Worker::add(const Part& part, const Options& options) {
  if (pipeline_.chained && part.resumed && !putting_off_) throw std::logic_error("a chain is broken");
  const std::span before(options.before.data(), part.resumed ? 0 : options.before.size());
  const std::span after(options.after.data(), part.unfinished ? 0 : options.after.size());
  if (gives_spans_) {
    if (part.base + part.bytes.size() > UINT32_MAX) throw LimitError("offsets are limited to texts of 4 GiB");
    const uint32_t first_character = part.base ? characters_before : 0;
    if (span_options.in_characters) {
      counted_.push_back({part.bytes, uint32_t(part.base), first_character, before.size(), after.size()});
    }
    if (span_options.words) flush();
    word_ = 0;
  }
  for (const uint32_t id : before) mark(Mark::kToken, id);
  options.limit == SIZE_MAX ? add_text(part, options.specials) : add_up_to_limit(part, options);
  for (const uint32_t id : after) mark(Mark::kToken, id);
  // A mark would end the chain, so the encoder notes where such a text's ids stop.
  if (part.last && !(pipeline_.chained && part.unfinished)) mark(Mark::kEndOfText);
}

void Worker::add_text(const Part& part, const AllowedSpecials& specials) {
  walker_.passages(
      part, specials, gives_spans_, [&](uint32_t id, Range origin) { mark(Mark::kToken, id, origin); },
      [&](const Text& passage) {
        gives_spans_           ? add_located(passage)
        : pipeline_.finer_cuts ? add_in_parts(passage.bytes)
                               : add_passage(passage);
        if (joiner_) mark(Mark::kEndOfPassage);
      });
}

void Worker::add_located(const Text& passage) {
  if (!pipeline_.cuts || pipeline_.chained || span_options.words || pipeline_.traces_whole(passage)) {
    flush();
    return add_traced(passage);
  }
  if (!passage.origins) {
    mark(Mark::kStartOfPassage, 0, {passage.base, passage.base});
    return add_passage(passage);
  }
  // A normalizer has changed the text, and its record of where each byte came from lasts only for this call.
  flush();
  const size_t first = spans.ids.size;
  position_ = 0;
  add_passage(passage);
  if (joiner_) mark(Mark::kEndOfPassage);
  flush();
  for (uint32_t* bounds = spans.ids.data() + first; bounds < spans.ids.end(); bounds += 2) {
    const Range origin = passage.origin(bounds[0], bounds[1]);
    bounds[0] = origin.start;
    bounds[1] = origin.end;
  }
}

// Without the caches. The tile must be empty.
void Worker::add_traced(const Text& text) {
  size_t pieces = 0;
  walker_.pieces(text, [&](const Text& piece) {
    trace_.follow(piece, *model_);
    for (size_t index = 0; index < trace_.ids.size; ++index) write(trace_.ids[index], trace_.ranges[index]);
    ++word_;
    if (++pieces % 4096 == 0) checkpoint();
  });
}

// Reads on from cut to cut, by about as much as the missing ids will take.
void Worker::add_up_to_limit(const Part& part, const Options& options) {
  flush();
  const size_t end = encoded.ids.size + options.limit;
  size_t start = 0;
  for (; start < part.bytes.size() && encoded.ids.size < end;) {
    const size_t wanted = 64 + 4 * std::min<size_t>(end - encoded.ids.size, 1 << 16);
    const size_t stop =
        span_options.words || (pipeline_.chained && packing_.located())
            ? part.bytes.size()
            : whole_.next_cut_in_chain(part.bytes, start + wanted).value_or(part.bytes.size());
    add_text({part.bytes.substr(start, stop - start), start, part.resumed || start > 0, false, false},
             options.specials);
    flush();
    settle(true);
    start = stop;
  }
  encoded.ids.size = std::min(encoded.ids.size, end);
  spans.ids.size = std::min(spans.ids.size, 2 * end);
  words.ids.size = std::min(words.ids.size, end);
  if (!counted_.empty()) counted_.back().bytes = part.bytes.substr(0, start);
}

void Worker::take_tile() {
  const Payload* payloads = tile_.count > 0 ? segments_.encode() : nullptr;
  size_t done = 0;
  for (const Mark& mark : marks_) {
    write(payloads + done, mark.segment - done);
    done = mark.segment;
    if (mark.kind == Mark::kEndOfPassage) join(true);
    if (settles_) {  // The passage has ended.
      settle(true);
      if (std::exchange(putting_off_, false)) std::swap(opening_, provisional_);
      carry_ = {};
    }
    if (mark.kind == Mark::kEndOfText) encoded.ends.push_back(encoded.ids.size);
    if (mark.kind == Mark::kStartOfPassage) position_ = mark.origin.start;
    if (mark.kind == Mark::kToken) {
      write(mark.id, mark.origin);
      word_ += mark.origin.end > 0;
    }
  }
  marks_.clear();
  write(payloads + done, tile_.count - done);
  if (joiner_) join(false);
}

void Worker::write(const Payload* payloads, size_t count) {
  if (count == 0) return;
  const size_t first = encoded.ids.size;
  loops().emit(payloads, count, packing_, model_output());
  if (provisional_.size > 256) settle(false);  // A short text is settled in one call, at its end.
  if (packing_.located()) unpack_spans(encoded.ids, first, position_, spans.ids);
}

void Worker::join(bool ended) {
  const size_t first = encoded.ids.size;
  joiner_->join(ended, encoded.ids);
  if (gives_spans_) joiner_->locate({encoded.ids.data() + first, encoded.ids.end()}, position_, spans.ids);
}

void Worker::settle(bool whole_pieces) {
  if (provisional_.size > 0 && !putting_off_) model_->settle(provisional_, whole_pieces, carry_, encoded.ids);
}

void Worker::settle_opening(Carry carry) {
  if (std::exchange(putting_off_, false)) {  // The task lay within one passage.
    carry_ = carry;
    settle(true);
    carried = std::exchange(carry_, {});
    return;
  }
  scratch_.size = 0;
  model_->settle(opening_, true, carry, scratch_);
  for (int64_t& end : encoded.ends) end += scratch_.size;
  scratch_.append(encoded.ids.data(), encoded.ids.size);
  std::swap(scratch_, encoded.ids);
}

// A token that the post-processor adds has the origin (0, 0).
void Worker::write(uint32_t id, Range origin) {
  encoded.ids.push(id);
  if (!gives_spans_) return;
  spans.ids.push(origin.start);
  spans.ids.push(origin.end);
  if (span_options.words) words.ids.push(origin.end > 0 ? word_ : kNoWord);
}

void Worker::take_oversized(std::string_view segment) {
  if (packing_.located()) {
    add_traced({.bytes = segment, .traced = true, .base = position_});
    position_ += segment.size();
    return;
  }
  size_t waiting = 0;
  const auto drain = [&] {
    waiting = scratch_.size = 0;
    model_->finish(model_output(), scratch_);
    settle(false);
  };
  walker_.segment_pieces(segment, [&](std::string_view piece) {
    model_->add(piece);
    waiting += piece.size();
    if (waiting > Tile::kSize) drain();
  });
  drain();
}

void Worker::finish() {
  flush();
  settle(true);
  carried = std::exchange(carry_, {});
  // Every part but the last ends a text.
  for (size_t index = 0, start = 0; index < counted_.size(); ++index) {
    const Counted& part = counted_[index];
    const size_t end = index < encoded.ends.size() ? encoded.ends[index] : encoded.ids.size;
    scratch_.size = 0;
    count_in_characters(
        {spans.ids.data() + 2 * (start + part.before), spans.ids.data() + 2 * (end - part.after)}, part.bytes,
        part.first_byte, part.first_character, scratch_);
    start = end;
  }
  counted_.clear();
}

bool Worker::rest() {
  constexpr size_t kMostKept = 16 << 20;
  segments_.rest();
  segments_.in_bulk = false;
  for (Encoded* result : {&encoded, &spans, &words}) result->clear();
  const size_t numbers = encoded.ids.capacity() + spans.ids.capacity() + scratch_.capacity() +
                         provisional_.capacity() + opening_.capacity();
  return walker_.held() + model_->held() + (joiner_ ? joiner_->held() : 0) + sizeof(uint32_t) * numbers <
         kMostKept;
}

}  // namespace bytemill
