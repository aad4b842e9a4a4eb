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
  options.limit == SIZE_MAX ? add_text(part, options.permits) : add_up_to_limit(part, options);
  if (!part.unfinished) {
    for (const uint32_t id : options.after) mark(id);
  }
  if (part.last) mark(kEnd);
}

void Worker::add_text(const Part& part, const Permits& permits) {
  walker_.spans(
      part, permits, false, [&](uint32_t id, Range) { mark(id); }, [&](const Text& span) { add_span(span); });
}

// Reads on from cut to cut, by about as much as the missing ids will take.
void Worker::add_up_to_limit(const Part& part, const Options& options) {
  flush();
  const size_t end = encoded.ids.size + options.limit;
  for (size_t start = 0; start < part.bytes.size() && encoded.ids.size < end; flush()) {
    const size_t wanted = 64 + 4 * std::min<size_t>(end - encoded.ids.size, 1 << 16);
    const size_t stop = pipeline_.next_cut(part.bytes, start + wanted).value_or(part.bytes.size());
    add_text({part.bytes.substr(start, stop - start), start, part.resumed || start > 0, false, false},
             options.permits);
    start = stop;
  }
  encoded.ids.size = std::min(encoded.ids.size, end);
}

void Worker::take_tile() {
  if (tile_.count > 0) {
    cache_.refresh(lookups_.table);
    loops().look_up(tile_, lookups_);
    look_again();
    if (!misses_.empty()) merge_misses();
  }
  size_t done = 0;
  for (const auto [segment, id] : marks_) {
    if (segment > done) loops().emit(lookups_.payloads + done, segment - done, packing_, encoded.ids);
    done = segment;
    id == kEnd ? encoded.ends.push_back(encoded.ids.size) : encoded.ids.push(id);
  }
  marks_.clear();
  loops().emit(lookups_.payloads + done, tile_.count - done, packing_, encoded.ids);
}

// Finds the segments that are long or away from home, and splits the rest into words.
void Worker::look_again() {
  const Table& table = *lookups_.table;
  const Hasher& hasher = Hasher::shared();
  const std::span missed(lookups_.missed, lookups_.missed_count);
  for (const size_t index : missed) {
    const std::string_view segment = tile_[index];
    if (segment.size() > Table::kLongestSegment) continue;
    Key& key = lookups_.keys[index];
    if (!key.is_short()) key = hasher.long_key(segment);
    const Entry* home = table.lines.home(hasher(key));
    __builtin_prefetch(home);
    __builtin_prefetch(home + 2);
  }
  misses_.clear();
  words_.clear();
  for (const size_t index : missed) {
    const std::string_view segment = tile_[index];
    if (segment.size() <= Table::kLongestSegment) {
      if ((lookups_.payloads[index] = table.find(lookups_.keys[index], segment))) continue;
    }
    split_segment(segment, [&](std::string_view piece) { model_.add(piece, words_); });
    misses_.push_back({index, words_.words.size()});
  }
}

void Worker::merge_misses() {
  Table& table = *lookups_.table;
  if (claimed_from_.owner_before(table.arena) || table.arena.owner_before(claimed_from_)) {
    claimed_from_ = table.arena, claimed_ = {};
  }
  words_.merge(model_.merges);
  merged_.size = 0;
  words_.collect(merged_);
  fresh_.resize(std::max(fresh_.size(), misses_.size()));

  const uint32_t* next = merged_.data();
  size_t word = 0, stored = 0;
  Payload* payload = fresh_.data();
  for (const auto [index, words_end] : misses_) {
    const uint32_t* first = next;
    while (word < words_end) next += words_.words[word++].count;
    const Key key = lookups_.keys[index];
    *payload = key.is_short() ? packing_.pack({first, next}) : Payload::spill({first, next});
    if (tile_[index].size() <= Table::kLongestSegment)
      stored += table.insert(key, tile_[index], *payload, claimed_);
    lookups_.payloads[index] = payload++;
  }
  table.count.fetch_add(stored, std::memory_order_relaxed);
}

void Worker::take_oversized(std::string_view segment) {
  const auto drain = [&] {
    words_.merge(model_.merges);
    words_.collect(encoded.ids);
    words_.clear();
  };
  words_.clear();
  split_segment(segment, [&](std::string_view piece) {
    model_.add(piece, words_);
    if (words_.symbols.size > Tile::kSize) drain();
  });
  drain();
}

void Worker::trace(std::string_view text, const Permits& permits, std::vector<Range>& origins) {
  const auto on_token = [&](uint32_t id, Range origin) { encoded.ids.push(id), origins.push_back(origin); };
  const auto on_piece = [&](const Text& piece) {
    const size_t first = origins.size();
    model_.trace(piece.bytes, words_, encoded.ids, origins);
    for (Range& range : std::span(origins).subspan(first)) range = piece.origin(range.start, range.end);
    if (origins.size() / 4096 != first / 4096) checkpoint();
  };
  walker_.spans({text, 0, false, false, true}, permits, true, on_token,
                [&](const Text& span) { walker_.pieces(span, on_piece); });
}

bool Worker::rest() {
  constexpr size_t kMostKept = 16 << 20;
  lookups_.table.reset();
  encoded.clear();
  return walker_.held() + sizeof(uint32_t) * (encoded.ids.capacity() + 2 * words_.symbols.capacity()) <
         kMostKept;
}

}  // namespace bytemill
