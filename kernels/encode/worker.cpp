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
  if (tile_.count > 0) {
    if (!table_ || table_->full()) refresh_table();
    const size_t missed = loops().look_up(tile_, recent_, payloads_, missed_);
    const std::span misses = search_table({missed_, missed});
    if (!misses.empty()) merge_misses(misses);
  }
  size_t done = 0;
  for (const auto [segment, id] : marks_) {
    if (segment > done) loops().emit(payloads_ + done, segment - done, packing_, encoded.ids);
    done = segment;
    id == kEnd ? encoded.ends.push_back(encoded.ids.size) : encoded.ids.push(id);
  }
  marks_.clear();
  loops().emit(payloads_ + done, tile_.count - done, packing_, encoded.ids);
}

void Worker::refresh_table() {
  cache_.refresh(table_);
  if (table_->number == known_table_) return;
  if (std::exchange(known_table_, table_->number) != 0) recent_.clear();
  claimed_ = {};
}

// Three passes, each of which fetches what the next will read. Returns the segments that are new.
std::span<Worker::Search> Worker::search_table(std::span<const uint16_t> segments) {
  const Table& table = *table_;
  const Hasher hasher = Hasher::shared();
  const std::span searches(searches_, segments.size());
  for (size_t i = 0; i < segments.size(); ++i) {
    const std::string_view text = tile_[searches[i].segment = segments[i]];
    const Key key =
        text.size() <= Key::kShort ? short_key(bytes_of(text), text.size()) : hasher.long_key(text);
    table.prefetch(searches[i].hash = hasher(searches[i].key = key));
  }
  for (Search& search : searches) {
    __builtin_prefetch(search.candidate = table.candidate(search.hash));
    __builtin_prefetch(&search.candidate->value);
  }
  size_t misses = 0;
  for (const Search search : searches) {
    const Entry entry = *search.candidate;
    bool found = entry.key == search.key;
    if (search.key.is_short()) {
      recent_[search.key] = entry;  // A wrong one is only out of place, until it is merged.
    } else {
      found = found && Table::spells(*search.candidate, tile_[search.segment]);
    }
    payloads_[search.segment] = entry.value;
    searches[misses] = search;
    misses += !found;
  }
  return searches.first(misses);
}

void Worker::merge_misses(std::span<Search> misses) {
  for (Search& miss : misses) {
    miss.pieces = 0;
    split_segment(tile_[miss.segment], [&](std::string_view piece) {
      model_->add(piece);
      ++miss.pieces;
    });
  }
  merged_.size = counts_.size = 0;
  model_->finish(merged_, counts_);
  std::fill_n(merged_.room(8), 8, 0);

  const uint32_t* next = merged_.data();
  const uint32_t* count = counts_.data();
  for (const Search& miss : misses) {
    const uint32_t* first = next;
    for (size_t piece = 0; piece < miss.pieces; ++piece) next += *count++;
    const bool is_short = miss.key.is_short();
    const Entry entry{miss.key, is_short ? packing_.pack({first, next}) : Payload::spill({first, next})};
    payloads_[miss.segment] = entry.value;
    const std::string_view segment = tile_[miss.segment];
    if (segment.size() > Table::kLongestSegment) continue;
    const Entry* kept = table_->insert(entry, miss.hash, segment, claimed_);
    if (kept && is_short) recent_[miss.key] = *kept;
  }
}

void Worker::take_oversized(std::string_view segment) {
  size_t waiting = 0;
  const auto drain = [&] {
    waiting = counts_.size = 0;
    model_->finish(encoded.ids, counts_);
  };
  split_segment(segment, [&](std::string_view piece) {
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
  table_.reset();
  encoded.clear();
  return walker_.held() + model_->held() + sizeof(uint32_t) * encoded.ids.capacity() < kMostKept;
}

}  // namespace bytemill
