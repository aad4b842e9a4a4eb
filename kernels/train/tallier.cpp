#include "train/tallier.hpp"

#include "simd/loops.hpp"

namespace bytemill {
namespace {

constexpr size_t kLongestSegment = 48, kMostSegments = 1 << 19, kMostWaiting = 64, kTask = 128 << 10;
constexpr size_t kRecentBytes = kHugePage;

}  // namespace

void Counter::add(const Part& part) {
  static const AllowedSpecials all{{{SIZE_MAX, true, {}}}};
  walker_.passages(
      part, all, false, [](uint32_t, Range) {}, [&](const Text& passage) { add_passage(passage); });
}

// Counts the segments that missed the recent table. A short one takes over its entry there, and the count of
// the segment that it evicts is added to `segments_`. Additions are gathered first, to prefetch their slots.
void Counter::take_tile() {
  Addition* end = additions_;
  loops().count(tile_, recent_, misses_);
  const auto recent = recent_.view();
  for (const size_t index : std::span(misses_.segments, misses_.count)) {
    const std::string_view segment = tile_[index];
    if (segment.size() <= Key::kShort) {
      const Key key = short_key(bytes_of(segment), segment.size());
      auto& entry = recent[misses_.places[index]];
      const bool same = entry.key == key;
      *end = {entry.key, 0, entry.value, index};
      end += !same & (entry.value > 0);
      entry = {key, same * entry.value + 1};
    } else if (segment.size() <= kLongestSegment) {
      *end++ = {segments_.key_of(segment), 0, 1, index};
    } else {
      add_pieces(segment, 1);
    }
  }
  const std::span additions(additions_, end);
  for (Addition& each : additions) segments_.prefetch(each.hash = segments_.hash(each.key));
  for (const Addition& each : additions) segments_.add(each.key, each.hash, tile_[each.segment], each.count);
  if (segments_.size() > std::min(kMostSegments, most_bytes_ / 1024)) split_segments();
}

void Counter::add_pieces(std::string_view segment, uint64_t count) {
  walker_.segment_pieces(segment, [&](std::string_view piece) {
    const Key key = pieces_.key_of(piece);
    const uint64_t hash = pieces_.hash(key);
    if (piece.size() > Tile::kSize) return pieces_.add(key, hash, piece, count);
    pieces_.prefetch(hash);
    waiting_.push_back({key, hash, count, waiting_bytes_.size(), key.is_short() ? 0 : piece.size()});
    if (!key.is_short()) waiting_bytes_.append(piece);
    if (waiting_.size() == kMostWaiting) add_waiting();
  });
}

void Counter::add_waiting() {
  for (const Waiting& piece : waiting_) {
    pieces_.add(piece.key, piece.hash, {waiting_bytes_.data() + piece.start, piece.size}, piece.count);
  }
  waiting_.clear();
  waiting_bytes_.clear();
}

// Splits each counted segment into its pieces. The segments come in the order of their hashes, and most are
// one piece, so they would pile up at the start of a smaller table. That is why it is enlarged first.
void Counter::split_segments() {
  pieces_.reserve(segments_.size());
  for (const Counts::Slot& slot : segments_.slots()) {
    if (slot.count) add_pieces(segments_.text_of(slot), slot.count);
  }
  segments_.clear();
  checkpoint();
}

bool Counter::full() const {
  const bool may_double =
      pieces_.size() + 2 * (segments_.size() + recent_.kSize) + kTask / 4 > pieces_.capacity() / 4 * 3;
  return kRecentBytes + 2 * segments_.bytes() + pieces_.bytes() + may_double * 2 * pieces_.table_bytes() >
         most_bytes_;
}

void Counter::sort() {
  flush();
  split_segments();
  for (const auto& [key, count] : recent_.entries()) {
    if (count) add_pieces({reinterpret_cast<const char*>(&key), key.short_size()}, count);
  }
  add_waiting();
  sorted_ = pieces_.sort();
}

Block Counter::next_block() {
  Block block;
  for (Key scratch; !sorted_.empty() && !block.full(); sorted_ = sorted_.subspan(1)) {
    if (sorted_.size() > 16) pieces_.prefetch_sorted(sorted_[16]);
    block.add(pieces_.sorted_text(sorted_[0], scratch), sorted_[0].count);
  }
  return block;
}

Tallier::Tallier(const Pipeline& pipeline, size_t threads, size_t most_bytes) : pipeline_(pipeline) {
  while (counters.size() < threads)
    counters.push_back(std::make_unique<Counter>(pipeline, most_bytes / threads));
}

std::optional<size_t> Tallier::add(const Documents& documents, size_t first) {
  const std::vector<Place> places = pipeline_.plan(documents, kTask);
  const size_t tasks = places.size() - 1;
  std::atomic<size_t> next = first;
  std::atomic<bool> full = false;
  run_workers(std::min(counters.size(), tasks), [&](size_t worker) {
    Counter& counter = *counters[worker];
    for (size_t task; !full && (task = next++) < tasks;) {
      checkpoint();
      each_part(documents, places[task], places[task + 1], [&](const Part& part) { counter.add(part); });
      if (counter.full()) full = true;
    }
  });
  return full ? std::optional(std::min(next.load(), tasks)) : std::nullopt;
}

void Tallier::sort() {
  parallel_for(counters.size(), counters.size(), [&](size_t counter, size_t) { counters[counter]->sort(); });
}

}  // namespace bytemill
