// Hashes only say where to look. A match is a comparison of all the letters.
#include "mix/passages.hpp"

#include <bit>
#include <stdexcept>

#include "base/checkpoint.hpp"
#include "base/utf8.hpp"

namespace bytemill {
namespace {

// Words are counted in sixths.
constexpr size_t kSixths[] = {0, 0, 0, 6, 6, 3, 2};
constexpr size_t kPassageSixths = 13 * 6, kShortestItemSixths = 8 * 6;
constexpr size_t kWidestGate = 32;
constexpr size_t kUnspaced = 16;  // So many bytes of letters with no white space may be several words.
// A passage that is short, or mostly digits, matches only as this many words. Otherwise "1, 0, 0, 0, 0, 0, 0,
// 0" would be "10000000".
constexpr size_t kFewestWords = 6;
constexpr size_t kHashesAtOnce = 64;  // whose places in a table are fetched before the first is used
constexpr size_t kSizeBits = 0xFFFF;  // of a tag

uint64_t scrambled(uint64_t a, uint64_t b) {
  const __uint128_t product = __uint128_t{a ^ 0x9E3779B97F4A7C15} * (b ^ 0xC2B2AE3D27D4EB4F);
  return uint64_t(product) ^ uint64_t(product >> 64);
}

// Of at least 8 bytes.
[[gnu::always_inline]] inline uint64_t hash_of_letters(const char* at, size_t size) {
  uint64_t hash = size;
  for (; size > 16; at += 16, size -= 16) hash = scrambled(load<uint64_t>(at), load<uint64_t>(at + 8) ^ hash);
  return scrambled(load<uint64_t>(size < 8 ? at + size - 8 : at), load<uint64_t>(at + size - 8) ^ hash);
}

size_t gate_of(size_t size) { return (size >= 16) + (size >= kWidestGate); }

uint32_t tag_of(uint64_t hash, size_t size) { return (hash & ~kSizeBits) | std::min(size, kSizeBits); }

// Lists the starts of words, every character of what is unspaced, and the end.
void find_edges(const Letters& text, Buffer<uint32_t>& edges) {
  edges.size = 0;
  const uint32_t* word = text.starts.begin();
  const auto reach = [&](size_t start, size_t stop) {
    const uint32_t* const next = std::lower_bound<const uint32_t*>(word, text.starts.end(), start);
    edges.append(word, next - word);
    uint32_t* edge = edges.room(stop - start + 1);
    for (size_t at = start; at < stop; ++at) *edge = at, edge += !is_continuation(text.letters[at]);
    edges.set_end(edge);
    word = std::lower_bound<const uint32_t*>(next, text.starts.end(), stop);
  };
  size_t start = 0;
  for (const size_t stop : text.spaces) {
    if (stop - start >= kUnspaced) [[unlikely]]
      reach(start, stop);
    start = stop;
  }
  reach(text.letters.size - start >= kUnspaced ? start : text.letters.size, text.letters.size);
  edges.push(text.letters.size);
}

// Drops the places before `first`, and counts the others from there.
void forget_before(size_t first, Buffer<uint32_t>& places) {
  places.set_end(std::transform(std::ranges::lower_bound(places, first), places.end(), places.begin(),
                                [&](uint32_t at) { return at - first; }));
}

}  // namespace

Passages::Filter::Filter(size_t count)
    : words_(std::max<size_t>(count / 4, 1 << 11)), pages_(Pages::scattered(8 * words_)) {}

// One of 256 patterns of four bits, turned. Four shifts would take twice as long.
uint64_t Passages::Filter::bits(uint64_t hash) {
  static constexpr auto kPatterns = [] {
    std::array<uint64_t, 256> patterns{};
    uint64_t random = 1;
    for (uint64_t& pattern : patterns) {
      while (std::popcount(pattern) < 4) pattern |= uint64_t{1} << ((random *= 0xD1342543DE82EF95) >> 58);
    }
    return patterns;
  }();
  return std::rotl(kPatterns[uint8_t(hash >> 8)], hash & 63);
}

Passages::Passages(const Folding& folding, std::string_view data, std::span<const int64_t> ends)
    : folding_(folding) {
  size_t start = 0;
  for (const size_t end : ends) {
    checkpoint();
    folding.add(data.substr(start, end - start), items_);
    if (items_.letters.size > UINT32_MAX / 2) throw std::length_error("the items are too large");
    items_.in_word = false, items_.spaces.size = 0, items_.unfinished.clear();
    first_words_.push_back(items_.starts.size);
    item_ends_.push_back(items_.letters.size);
    start = end;
  }
  items_.starts.push(items_.letters.size);
  index(list(folding));
}

std::vector<Passage> Passages::list(const Folding& folding) {
  const auto sixths_of = [&](size_t word) {
    return kSixths[size_t(folding.kind(read_char(bytes_of(items_.view()) + items_.starts[word]).code))];
  };
  std::vector<Passage> passages;
  passages.reserve(items_.starts.size);
  const auto add = [&](size_t first, size_t stop) {
    passages.push_back({items_.starts[first], items_.starts[stop] - items_.starts[first]});
  };
  for (size_t item = 0; item < item_ends_.size(); ++item) {
    const size_t begin = first_words_[item], end = first_words_[item + 1], before = passages.size();
    size_t first = begin, sixths = 0;
    for (size_t word = begin; word < end; ++word) {
      for (sixths += sixths_of(word); sixths >= kPassageSixths; sixths -= sixths_of(first++))
        add(first, word + 1);
    }
    if (passages.size() == before) sixths >= kShortestItemSixths ? add(begin, end) : void(++too_short_);
  }
  return passages;
}

void Passages::index(std::span<const Passage> passages) {
  for (const Passage passage : passages) {
    longest_ = std::max<size_t>(longest_, passage.size);
    gates_[gate_of(passage.size)].passages += std::max(1, int(std::bit_width(passage.size / kWidestGate)));
  }
  // The two narrow gates are small, and the many common phrases that pass them would cost more than their
  // room.
  for (Gate& gate : gates_) gate.heads = Filter(gate.passages * (&gate == &gates_.back() ? 1 : 2));
  slots_ = passages.size() + passages.size() / 2 + 1;
  table_ = Pages::scattered(slots_ * sizeof(Entry));
  populate(table_.as<Entry>(), slots_ * sizeof(Entry));  // A read and then a write would each fault.

  std::vector<std::pair<Filter*, uint64_t>> heads;
  for (; !passages.empty(); passages = passages.subspan(std::min(passages.size(), kHashesAtOnce))) {
    checkpoint();
    const auto some = passages.first(std::min(passages.size(), kHashesAtOnce));
    uint64_t wholes[kHashesAtOnce];
    heads.clear();
    for (size_t i = 0; i < some.size(); ++i) {
      const auto [start, size] = some[i];
      wholes[i] = hash_of_letters(&items_.letters[start], size);
      __builtin_prefetch(table_.as<Entry>() + home_of(wholes[i]));
      // A long passage has heads of 32, 64, 128 ... bytes, so that a search soon knows when to stop.
      Filter& filter = gates_[gate_of(size)].heads;
      for (size_t head = 8 << gate_of(size); head <= size; head *= 2) {
        filter.prefetch(heads.emplace_back(&filter, hash_of_letters(&items_.letters[start], head)).second);
      }
    }
    for (const auto& [filter, hash] : heads) filter->add(hash);
    for (size_t i = 0; i < some.size(); ++i) {
      Entry& entry = entry_of(items_.view().substr(some[i].start, some[i].size), wholes[i]);
      if (!entry.tag) entry = {tag_of(wholes[i], some[i].size), some[i].start};
    }
  }
}

// The entry of the passage with these letters, or else an empty one.
Passages::Entry& Passages::entry_of(std::string_view letters, uint64_t hash) const {
  const uint32_t tag = tag_of(hash, letters.size());
  for (size_t slot = home_of(hash);; slot = slot + 1 == slots_ ? 0 : slot + 1) {
    Entry& entry = table_.as<Entry>()[slot];
    if (!entry.tag || (entry.tag == tag && items_.view().substr(entry.start).starts_with(letters)))
      return entry;
  }
}

std::optional<Passage> Passages::find(Letters& text, size_t stop, Buffer<uint32_t>& edges) const {
  find_edges(text, edges);
  std::fill_n(text.letters.room(kWidestGate), kWidestGate, 0);  // A head may reach beyond the last letter.
  std::optional<Passage> found;
  const size_t count = std::ranges::lower_bound(edges, stop) - edges.begin();
  // The widest gate is too large for the caches. So its words are fetched a step ahead of their use.
  uint64_t hashes[kHashesAtOnce];
  const Filter& widest = gates_[2].heads;
  const auto fetch = [&](size_t i) {
    widest.prefetch(hashes[i % kHashesAtOnce] = hash_of_letters(&text.letters[edges[i]], kWidestGate));
  };
  for (size_t i = 0; i < std::min(count, kHashesAtOnce); ++i) fetch(i);
  for (size_t i = 0; i < count; ++i) {
    const char* const letters = &text.letters[edges[i]];
    const bool passes[] = {gates_[0].passages && gates_[0].heads.may_have(hash_of_letters(letters, 8)),
                           gates_[1].heads.may_have(hash_of_letters(letters, 16)),
                           widest.may_have(hashes[i % kHashesAtOnce])};
    if (i + kHashesAtOnce < count) fetch(i + kHashesAtOnce);
    if (!(passes[0] | passes[1] | passes[2])) [[likely]]
      continue;
    for (size_t gate = gates_.size(); gate--;) {
      if (passes[gate] && (found = find_at(text, Edges(edges).subspan(i), 8 << gate))) return found;
    }
  }
  return found;
}

// Tries each run from the first edge to another that has `head` bytes or more, and belongs to that gate.
std::optional<Passage> Passages::find_at(const Letters& text, Edges edges, size_t head) const {
  const size_t start = edges[0], most = head < kWidestGate ? 2 * head - 1 : longest_;
  const char* const letters = &text.letters[start];
  edges = {std::ranges::lower_bound(edges, start + head), edges.end()};
  while (!edges.empty()) {
    // The runs that are shorter than the next head are sought together, so that their reads overlap.
    uint64_t hashes[kHashesAtOnce];
    size_t count = 0;
    for (; count < std::min(edges.size(), kHashesAtOnce) && edges[count] - start < 2 * head; ++count) {
      hashes[count] = hash_of_letters(letters, edges[count] - start);
      __builtin_prefetch(table_.as<Entry>() + home_of(hashes[count]));
    }
    for (size_t i = 0; i < count; ++i) {
      const uint32_t size = edges[i] - start;
      const Entry& entry = entry_of({letters, size}, hashes[i]);
      if (entry.tag && is_match(text, start, {entry.start, size})) return Passage{entry.start, size};
    }
    edges = edges.subspan(count);
    if (count) continue;
    if ((head *= 2) > most || !gates_.back().heads.may_have(hash_of_letters(letters, head))) break;
  }
  return std::nullopt;
}

// Judges the words of a text that has the passage's letters at `start`.
bool Passages::is_match(const Letters& text, size_t start, Passage passage) const {
  const auto words_in = [&](const Letters& own, size_t first) -> size_t {
    return 1 + std::ranges::lower_bound(own.starts, first + passage.size) -
           std::ranges::upper_bound(own.starts, first);
  };
  const auto is_edge = [&](size_t at) {
    return at == text.letters.size || std::ranges::binary_search(text.starts, at);
  };
  const size_t words = words_in(text, start);
  const size_t digits = std::ranges::count_if(text.view().substr(start, passage.size),
                                              [](uint8_t byte) { return byte <= '9'; });
  if (words < kFewestWords && passage.size < kWidestGate && passage.size - digits < kUnspaced) return false;
  return (is_edge(start) && is_edge(start + passage.size)) ||
         3 * words <= 2 * words_in(items_, passage.start);
}

size_t Passages::item_of(Passage passage) const {
  return std::ranges::upper_bound(item_ends_, passage.start) - item_ends_.begin();
}

std::string Passages::words_of(Passage passage) const {
  std::string words;
  bool was_spaced = false;
  for (auto start = std::ranges::lower_bound(items_.starts, passage.start);
       *start < passage.start + passage.size; ++start) {
    const bool spaced =
        folding_.kind(read_char(bytes_of(items_.view()) + *start).code) == LetterKind::kLetter;
    if (!words.empty() && (spaced || was_spaced)) words += ' ';
    words += items_.view().substr(start[0], start[1] - start[0]);
    was_spaced = spaced;
  }
  return words;
}

std::vector<PassageFinder::Match> PassageFinder::add(std::span<const uint32_t> ids,
                                                     std::span<const int64_t> ends) {
  std::vector<Match> matches;
  for_each_document(
      ids, ends,
      [&](std::span<const uint32_t> some) {
        if (!found_ && text_.letters.size > (1 << 14) + 2 * passages.longest()) search_and_forget();
        if (!found_) tokens_.add(some, text_);
      },
      [&](size_t index) {
        if (!found_) found_ = passages.find(text_, text_.letters.size, edges_);
        if (found_) matches.push_back({index, *found_});
        found_.reset();
        text_.clear();
      });
  return matches;
}

// Searches from the letters that lie too far back for later tokens to bear on them. It drops all but the last
// few of those, which show whether the next are unspaced.
void PassageFinder::search_and_forget() {
  const size_t stop = text_.letters.size - passages.longest() - kUnspaced, dropped = stop - kUnspaced;
  found_ = passages.find(text_, stop, edges_);
  forget_before(dropped, text_.starts);
  forget_before(dropped, text_.spaces);
  text_.letters.set_end(
      std::copy(text_.letters.begin() + dropped, text_.letters.end(), text_.letters.begin()));
}

}  // namespace bytemill
