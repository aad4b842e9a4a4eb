#include "train/tallier.hpp"

namespace bytemill {
namespace {

constexpr size_t kLongestSegment = 48, kMostSegments = 1 << 19, kMostWaiting = 64, kTask = 128 << 10;

}  // namespace

void Counter::add(const Part& part) {
  static const Permits all{{{SIZE_MAX, true, {}}}};
  walker_.spans(part, all, false, [](uint32_t, Range) {}, [&](const Text& span) { add_span(span); });
}

void Counter::take_tile() {
  constexpr size_t kAhead = 16;
  for (size_t i = 0; i < tile_.count + kAhead; ++i) {
    if (i < tile_.count) {
      const std::string_view segment = tile_[i];
      keys_[i] = segment.size() <= Key::kShort ? short_key(bytes_of(segment), segment.size())
                                               : segments_.key_of(segment.substr(0, kLongestSegment));
      segments_.prefetch(hashes_[i] = segments_.hash(keys_[i]));
    }
    if (const size_t done = i - kAhead; i >= kAhead) {
      const std::string_view segment = tile_[done];
      if (segment.size() > kLongestSegment) {
        add_pieces(segment, 1);
      } else {
        segments_.add(keys_[done], hashes_[done], segment, 1);
      }
    }
  }
  if (segments_.size() > std::min(kMostSegments, most_bytes_ / 1024)) split_segments();
}

void Counter::add_pieces(std::string_view segment, uint64_t count) {
  split_segment(segment, [&](std::string_view piece) {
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

// Slots are in the order of their hashes, which would crowd one end of a smaller table of pieces.
void Counter::split_segments() {
  pieces_.reserve(segments_.size());
  for (const Counts::Slot& slot : segments_.slots()) {
    if (slot.count) add_pieces(segments_.text_of(slot), slot.count);
  }
  segments_.clear();
  checkpoint();
}

bool Counter::full() const {
  const bool may_double = pieces_.size() + 2 * segments_.size() + kTask / 4 > pieces_.capacity() / 4 * 3;
  return 2 * segments_.bytes() + pieces_.bytes() + may_double * 2 * pieces_.table_bytes() > most_bytes_;
}

void Counter::sort() {
  flush();
  split_segments();
  add_waiting();
  sorted_ = pieces_.sort();
}

Block Counter::next_block() {
  Block block;
  for (Key scratch; !sorted_.empty() && !block.full(); sorted_ = sorted_.subspan(1)) {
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
