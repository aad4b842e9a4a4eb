#include "encode/worker.hpp"

#include "simd/loops.hpp"

namespace bytemill {

void Worker::mark(uint32_t id) {
  marks_.push_back({uint32_t(tile_.count), id});
  if (marks_.size() == Tile::kSize) flush();
}

void Worker::add(const Part& part, const Options& options) {
  if (!part.resumed) {
    for (const uint32_t id : options.before) mark(id);
  }
  options.limit == SIZE_MAX ? add_text(part, options.specials) : add_up_to_limit(part, options);
  if (!part.unfinished) {
    for (const uint32_t id : options.after) mark(id);
  }
  if (part.last) mark(kEnd);
}

void Worker::add_text(const Part& part, const AllowedSpecials& specials) {
  walker_.spans(
      part, specials, false, [&](uint32_t id, Range) { mark(id); },
      [&](const Text& span) { add_span(span); });
}

// Reads on from cut to cut, by about as much as the missing ids will take.
void Worker::add_up_to_limit(const Part& part, const Options& options) {
  flush();
  const size_t end = encoded.ids.size + options.limit;
  for (size_t start = 0; start < part.bytes.size() && encoded.ids.size < end; flush()) {
    const size_t wanted = 64 + 4 * std::min<size_t>(end - encoded.ids.size, 1 << 16);
    const size_t stop = pipeline_.next_cut(part.bytes, start + wanted).value_or(part.bytes.size());
    add_text({part.bytes.substr(start, stop - start), start, part.resumed || start > 0, false, false},
             options.specials);
    start = stop;
  }
  encoded.ids.size = std::min(encoded.ids.size, end);
}

void Worker::take_tile() {
  const Payload* payloads = tile_.count > 0 ? segments_.encode() : nullptr;
  size_t done = 0;
  for (const auto [segment, id] : marks_) {
    if (segment > done) loops().emit(payloads + done, segment - done, packing_, encoded.ids);
    done = segment;
    id == kEnd ? encoded.ends.push_back(encoded.ids.size) : encoded.ids.push(id);
  }
  marks_.clear();
  loops().emit(payloads + done, tile_.count - done, packing_, encoded.ids);
}

void Worker::take_oversized(std::string_view segment) {
  size_t waiting = 0;
  Buffer<uint32_t> counts;
  const auto drain = [&] {
    waiting = counts.size = 0;
    model_->finish(encoded.ids, counts);
  };
  walker_.segment_pieces(segment, [&](std::string_view piece) {
    model_->add(piece);
    waiting += piece.size();
    if (waiting > Tile::kSize) drain();
  });
  drain();
}

void Worker::trace(std::string_view text, const AllowedSpecials& specials, std::vector<Range>& origins) {
  const auto on_token = [&](uint32_t id, Range origin) { encoded.ids.push(id), origins.push_back(origin); };
  const auto on_piece = [&](const Text& piece) {
    const size_t first = origins.size();
    model_->trace(piece.bytes, encoded.ids, origins);
    for (Range& range : std::span(origins).subspan(first)) range = piece.origin(range.start, range.end);
    if (origins.size() / 4096 != first / 4096) checkpoint();
  };
  walker_.spans({text, 0, false, false, true}, specials, true, on_token,
                [&](const Text& span) { walker_.pieces(span, on_piece); });
}

bool Worker::rest() {
  constexpr size_t kMostKept = 16 << 20;
  segments_.rest();
  encoded.clear();
  return walker_.held() + model_->held() + sizeof(uint32_t) * encoded.ids.capacity() < kMostKept;
}

}  // namespace bytemill
