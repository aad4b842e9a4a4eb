#include "train/tallier.hpp"

#include "simd/loops.hpp"

namespace bytemill {
namespace {

constexpr size_t kLongestSegment = 128, kMostSegments = 1 << 19, kMostWaiting = 64, kTask = 128 << 10;
constexpr size_t kSlotsAhead = 16;  // that are being fetched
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
  for (size_t i = 0; i < additions.size() + kSlotsAhead; ++i) {
    if (i < additions.size()) {
      additions[i].hash = segments_.hash(additions[i].key);
      segments_.prefetch(additions[i].hash);
    }
    if (i >= kSlotsAhead) {
      const Addition& each = additions[i - kSlotsAhead];
      segments_.add(each.key, each.hash, tile_[each.segment], each.count);
    }
  }
  // `make_room` comes first, unless one task brings very many new segments.
  if (segments_.size() > most_segments() / 4 * 5) empty_segments();
}

size_t Counter::most_segments() const { return std::min(kMostSegments, most_bytes_ / 1024); }

bool Counter::crowded() const {
  return segments_.size() > std::min(most_segments(), segments_.capacity() / 2);
}

void Counter::make_room() {
  if (segments_.size() > most_segments() / 4 * 3) return empty_segments();
  // Fresh memory is dear, so the table skips every other size.
  const size_t slots = std::min(4 * segments_.capacity(), most_slots());
  if (segments_.size() > segments_.capacity() / 8 * 3 && slots > segments_.capacity())
    segments_.resize(slots);
}

void Counter::add_pieces(std::string_view segment, uint64_t count) {
  walker_.segment_pieces(segment,
                         [&](std::string_view piece) { add_piece(piece, pieces_.key_of(piece), count); });
}

void Counter::add_piece(std::string_view piece, Key key, uint64_t count) {
  const uint64_t hash = pieces_.hash(key);
  if (piece.size() > Tile::kSize) return pieces_.add(key, hash, piece, count);
  pieces_.prefetch(hash);
  waiting_.push_back({key, hash, count, waiting_bytes_.size(), key.is_short() ? 0 : piece.size()});
  if (!key.is_short()) waiting_bytes_.append(piece);
  if (waiting_.size() == kMostWaiting) add_waiting();
}

void Counter::add_waiting() {
  for (const Waiting& piece : waiting_) {
    pieces_.add(piece.key, piece.hash, {waiting_bytes_.data() + piece.start, piece.size}, piece.count);
  }
  waiting_.clear();
  waiting_bytes_.clear();
}

// Adds the pieces of the counted segments to `pieces_`. Most segments are one piece, and those are returned
// instead. `segments_` cannot be searched afterwards.
std::span<Counts::Slot> Counter::split_segments() {
  const std::span slots = segments_.compact();
  size_t whole = 0;
  for (size_t i = 0; i < slots.size(); ++i) {
    if (i + kSlotsAhead < slots.size()) segments_.prefetch_text(slots[i + kSlotsAhead]);
    const std::string_view segment = segments_.text_of(slots[i]);
    walker_.segment_pieces(segment, [&](std::string_view piece) {
      if (piece.data() == segment.data() && piece.size() == segment.size()) {
        slots[whole++] = slots[i];
      } else {
        add_piece(piece, pieces_.key_of(piece), slots[i].count);
      }
    });
  }
  checkpoint();
  return slots.first(whole);
}

// The segments come in the order of their hashes, so the start of `pieces_` gets its whole share of them
// before the table sees a reason to grow. Without room for that they would pile up there, which takes
// seconds. So it is enlarged first, such that no part gets over 6/7 full even if every segment is new.
void Counter::empty_segments() {
  pieces_.reserve(segments_.size());
  const std::span slots = split_segments();
  pieces_.reserve((pieces_.size() + slots.size()) / 8 * 7);
  for (size_t i = 0; i < slots.size(); ++i) {
    if (i + kSlotsAhead < slots.size()) segments_.prefetch_text(slots[i + kSlotsAhead]);
    add_piece(segments_.text_of(slots[i]), slots[i].key, slots[i].count);
  }
  segments_.clear();
}

bool Counter::full() const {
  const bool may_double =
      pieces_.size() + 2 * (segments_.size() + recent_.kSize) + kTask / 4 > pieces_.capacity() / 4 * 3;
  const size_t growth = std::max(segments_.bytes(), most_slots() * sizeof(Counts::Slot));
  return kRecentBytes + segments_.bytes() + growth + pieces_.bytes() +
             may_double * 2 * pieces_.table_bytes() >
         most_bytes_;
}

// The segments that are one piece are sorted where they are, which spares `pieces_` from growing for them.
std::array<Sorted, 2> Counter::sort() {
  flush();
  const std::span whole = split_segments();
  for (const auto& [key, count] : recent_.entries()) {
    if (count) add_pieces({reinterpret_cast<const char*>(&key), key.short_size()}, count);
  }
  add_waiting();
  return {{{&segments_, segments_.sort(whole)}, {&pieces_, pieces_.sort(pieces_.compact())}}};
}

Tallier::Tallier(const Pipeline& pipeline, size_t counters, size_t most_bytes)
    : pipeline_(pipeline), bytes_of_counter_(most_bytes / std::max<size_t>(1, counters)), unmade_(counters) {}

// Returns null if none comes free in a moment.
std::unique_ptr<Counter> Tallier::borrow() {
  std::unique_lock lock(mutex_);
  const auto deadline = std::chrono::system_clock::now() + std::chrono::milliseconds(2);
  if (!given_back_.wait_until(lock, deadline, [&] { return unmade_ || !counters_.empty(); })) return nullptr;
  if (counters_.empty()) {
    --unmade_;
    lock.unlock();
    return std::make_unique<Counter>(pipeline_, bytes_of_counter_);
  }
  // The one that came back last is the likeliest to be in this core's cache.
  std::unique_ptr<Counter> counter = std::move(counters_.back());
  counters_.pop_back();
  return counter;
}

void Tallier::give_back(std::unique_ptr<Counter> counter) {
  const std::lock_guard lock(mutex_);
  unmade_ += counter->full();
  (counter->full() ? full_ : counters_).push_back(std::move(counter));
  given_back_.notify_one();
}

std::optional<size_t> Tallier::add(const Documents& documents, size_t first, size_t threads) {
  const std::vector<Place> places = pipeline_.plan(documents, kTask);
  const size_t tasks = places.size() - 1;
  std::atomic<size_t> next = first;
  std::atomic<bool> full = false;
  run_workers(std::min(threads, tasks), [&](size_t) {
    std::unique_ptr<Counter> counter;
    while (next < tasks && !full && !(counter = borrow())) checkpoint();
    if (!counter) return;
    try {
      for (size_t task; !full && (task = next++) < tasks;) {
        checkpoint();
        each_part(documents, places[task], places[task + 1], [&](const Part& part) { counter->add(part); });
        if (!counter->full() && counter->crowded()) counter->make_room();
        if (counter->full()) full = true;
      }
    } catch (...) {
      // The tally is void, and this counter may be in the middle of a text. Others must not wait for it.
      const std::lock_guard lock(mutex_);
      ++unmade_;
      throw;
    }
    give_back(std::move(counter));
  });
  return full ? std::optional(std::min(next.load(), tasks)) : std::nullopt;
}

std::unique_ptr<Tallier> Tallier::take_full() {
  auto taken = std::make_unique<Tallier>(pipeline_, 0, 0);
  const std::lock_guard lock(mutex_);
  taken->counters_.swap(full_);
  return taken;
}

void Tallier::sort() {
  const size_t threads = counters_.size();
  sorted_.resize(2 * threads);
  parallel_for(threads, threads, [&](size_t index, size_t) {
    std::ranges::copy(counters_[index]->sort(), &sorted_[2 * index]);
  });
}

}  // namespace bytemill
