#include "encode/segments.hpp"

#include "simd/loops.hpp"

namespace bytemill {
namespace {

// A script without spaces makes whole sentences into segments, and in a corpus those seldom come again. In
// 25 MB of Chinese, Japanese and Korean they took 30 MB of the cache, and answered for 0.7 MB of the text.
bool is_sentence(std::string_view segment) { return segment.size() > 48 && is_continuation(segment.back()); }

}  // namespace

// Each pass is a loop with next to no branches, and fetches what the next pass will read.
const Payload* SegmentEncoder::encode() {
  if (!table_ || table_->full()) refresh_table();
  loops().look_up(tile_, recent_, payloads_, misses_);
  if (misses_.count == 0) return payloads_;
  list_short_misses();
  list_long_misses();
  search_table();
  if (search_count_ > 0) {
    packing_.located() ? locate_new() : run_model(new_ids_);
    store_new();
  }
  for (const Repeat repeat : std::span(repeats_, repeat_count_))
    payloads_[repeat.segment] = payloads_[repeat.first];
  return payloads_;
}

void SegmentEncoder::refresh_table() {
  cache_.refresh(table_);
  if (table_->number == known_table_) return;
  if (std::exchange(known_table_, table_->number) != 0) recent_.clear();
  claimed_ = {};
}

// A rare word tends to come several times in a tile, and should be sought only once. So the first of them
// takes its place in the recent table now, with its own number where the ids will be. A later miss that
// finds its key there is a repeat. Long segments are left in `misses_`.
void SegmentEncoder::list_short_misses() {
  const Table::View table = table_->view();
  const Hasher hasher = Hasher::shared();
  const auto recent = recent_.view();
  uint16_t shorts[Tile::kSize + 1];
  size_t short_count = 0, long_count = 0;
  for (const uint16_t segment : std::span(misses_.segments, misses_.count)) {
    const bool is_short = tile_[segment].size() <= Key::kShort;
    shorts[short_count] = misses_.segments[long_count] = segment;
    short_count += is_short;
    long_count += !is_short;
  }
  misses_.count = long_count;

  Search* search = searches_;
  Repeat* repeat = repeats_;
  for (const uint16_t segment : std::span(shorts, short_count)) {
    const std::string_view text = tile_[segment];
    const Key key = short_key(bytes_of(text), text.size());
    Entry& entry = recent[misses_.places[segment]];
    const bool repeats = entry.key == key;
    *repeat = {segment, load<uint16_t>(entry.value.bytes)};
    entry.key = key;
    std::memcpy(entry.value.bytes, &segment, sizeof segment);
    search->key = key;
    search->segment = segment;
    search->hash = hasher(key);
    table.prefetch(search->hash);
    repeat += repeats;
    search += !repeats;
  }
  search_count_ = short_searches_ = search - searches_;
  repeat_count_ = repeat - repeats_;
}

// Repeats are found through a small table of this tile's long segments.
void SegmentEncoder::list_long_misses() {
  if (misses_.count == 0) return;
  const Table::View table = table_->view();
  const Hasher hasher = Hasher::shared();
  uint16_t latest[512] = {};  // for some bits of a digest, the index of the search that had them last
  for (const uint16_t segment : std::span(misses_.segments, misses_.count)) {
    const Key key = hasher.long_key(tile_[segment]);
    uint16_t& index = latest[key.low % std::size(latest)];
    const Search& earlier = searches_[index];
    if (index < search_count_ && earlier.key == key && tile_[earlier.segment] == tile_[segment]) {
      repeats_[repeat_count_++] = {segment, uint16_t(earlier.segment)};
      continue;
    }
    index = search_count_;
    searches_[search_count_++] = {key, key.low, nullptr, segment, 0};
    table.prefetch(key.low);
  }
}

// Leaves in `searches_` the segments that are new.
void SegmentEncoder::search_table() {
  const Table::View table = table_->view();
  const auto recent = recent_.view();
  const std::span searches(searches_, search_count_);
  for (Search& search : searches) {
    search.candidate = table.candidate(search.hash);
    __builtin_prefetch(search.candidate);
    __builtin_prefetch(&search.candidate->value);
  }
  // A candidate's ids are stored even if it is the wrong one, which spares a branch. `store_new` then
  // writes over them.
  Search* kept = searches_;
  for (const Search search : searches.first(short_searches_)) {
    const Entry entry = *search.candidate;
    recent[misses_.places[search.segment]] = {search.key, entry.value};
    payloads_[search.segment] = entry.value;
    *kept = search;
    kept += entry.key != search.key;
  }
  for (const Search search : searches.subspan(short_searches_)) {
    const Entry& entry = *search.candidate;
    payloads_[search.segment] = entry.value;
    *kept = search;
    kept += entry.key != search.key || !Table::spells(entry, tile_[search.segment]);
  }
  search_count_ = kept - searches_;
}

void SegmentEncoder::run_model(Ids& ids) {
  const std::span searches(searches_, search_count_);
  pieces_.restart(tile_.size());
  if (splitter_.usable()) {
    for (uint32_t index = 0; index < searches.size(); ++index)
      pieces_.add(tile_[searches[index].segment], index);
    splitter_.split(pieces_);
    model_.add_all(pieces_);
  } else {
    for (uint32_t index = 0; index < searches.size(); ++index) {
      walker_.segment_pieces(tile_[searches[index].segment], [&](std::string_view piece) {
        model_.add(piece);
        pieces_.list.push({0, 0, index});
      });
    }
  }
  ids.size = counts_.size = 0;
  model_.finish(ids, counts_);
  for (Search& search : searches) search.size = 0;
  for (size_t piece = 0; piece < counts_.size; ++piece)
    searches[pieces_.list[piece].origin].size += counts_[piece];
}

void SegmentEncoder::locate_new() {
  if (locator_.uses_ids()) run_model(plain_ids_);
  new_ids_.size = 0;
  const uint32_t* next = plain_ids_.data();
  for (Search& search : std::span(searches_, search_count_)) {
    const std::span ids(next, locator_.uses_ids() ? search.size : 0);
    const size_t first = new_ids_.size;
    locator_.append(tile_[search.segment], ids, new_ids_);
    next += ids.size();
    search.size = new_ids_.size - first;
  }
}

void SegmentEncoder::store_new() {
  std::fill_n(new_ids_.room(8), 8, 0);  // `pack` reads past the last
  const auto recent = recent_.view();
  const uint32_t* next = new_ids_.data();
  for (const Search& search : std::span(searches_, search_count_)) {
    const uint32_t* first = std::exchange(next, next + search.size);
    const bool is_short = search.key.is_short();
    const Entry entry{search.key, is_short ? packing_.pack({first, next}) : Payload::spill({first, next})};
    payloads_[search.segment] = entry.value;
    const std::string_view segment = tile_[search.segment];
    if (segment.size() > Table::kLongestSegment || (in_bulk && is_sentence(segment))) continue;
    const Entry* kept = table_->insert(entry, search.hash, segment, claimed_);
    if (is_short) recent[misses_.places[search.segment]] = kept ? *kept : recent_.kEmpty;
  }
}

}  // namespace bytemill
