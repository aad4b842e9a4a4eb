// The whole text's tokens say about how far a chunk may reach. It ends at the best break before that, is
// counted exactly, and is shortened until it fits.
#include "chunk/chunker.hpp"

#include <algorithm>
#include <utility>

#include "chunk/headings.hpp"
#include "chunk/ruler.hpp"

namespace bytemill {
namespace {

constexpr size_t kNoPlace = Breaks::kNone;
// The rest of a text is tried as one chunk if the estimate is over the limit by no more tokens than this.
constexpr size_t kSlackTokens = 4;
// A chunk that is still too long after this many corrections is halved.
constexpr size_t kCorrections = 3;
// A run of more characters without a space is no word, but text in a script that has no spaces.
constexpr size_t kLongestSpacedWord = 32;

size_t minus_or_zero(size_t left, size_t right) { return left - std::min(left, right); }

// For a text without white space at its ends. It gives positions in bytes.
class Chunker {
 public:
  Chunker(const BreakTables& tables, Ruler& ruler, std::string_view text, ChunkSize size, Chunks& chunks)
      : breaks_(tables, text),
        ruler_(ruler),
        text_(text),
        room_(size.room),
        overlap_(size.overlap),
        chunks_(chunks) {}

  void run() {
    ruler_.measure(text_, room_);
    headings_ = find_headings(text_);
    // `fresh` is where the text starts that no chunk has yet. With an overlap, `start` lies before it.
    for (size_t start = 0, fresh = 0; fresh < text_.size() && !chunks_.unfit;) {
      if (const size_t end = fitting_end(start, fresh); end != kNoPlace) {
        keep(start, end);
        fresh = breaks_.start_after(end);
        const bool shares = overlap_ && fresh < text_.size() && heading_up_to(fresh).start != fresh;
        start = std::min(fresh, shares ? shared_start(start, end) : kNoPlace);
      } else if (start < fresh) {
        start = fresh;
      } else {
        const size_t grapheme_end = breaks_.grapheme_end(start);
        keep_grapheme(start, grapheme_end);
        start = fresh = breaks_.start_after(grapheme_end);
      }
    }
    chunks_.counted_bytes = std::exchange(ruler_.counted_bytes, 0);
    chunks_.spells_special = ruler_.spells_special;
  }

 private:
  void keep(size_t start, size_t end) {
    chunks_.bounds.push_back(start);
    chunks_.bounds.push_back(end);
    if (chunks_.bounds.size() % 64 == 0) checkpoint();
  }

  bool fits(size_t start, size_t end) { return ruler_.count(start, end) <= room_; }

  // Where a token starts.
  size_t place(size_t token) const {
    return token < ruler_.tokens() ? breaks_.character_start(ruler_.start_of(token)) : text_.size();
  }

  // The end of a chunk that starts at `start` and fits. There is none if not even one new grapheme does.
  size_t fitting_end(size_t start, size_t fresh) {
    const size_t first = ruler_.ended_by(start), stop = text_.size();
    if (ruler_.tokens() - first <= room_ + kSlackTokens && fits(start, stop)) return stop;
    // A break is near the limit if it lies in the second half of what the chunk can add.
    const size_t shared = start < fresh ? overlap_ : 0;
    const size_t near_limit = std::max(place(first + (shared + room_ + 1) / 2), breaks_.after(fresh));
    size_t limit = std::min(place(first + room_), breaks_.before(stop));
    for (size_t tries = 0, end; (end = best_end(start, fresh, near_limit, limit)) > fresh; ++tries) {
      const size_t tokens = ruler_.count(start, end);
      if (tokens <= room_) return end;
      // An estimate can be far out: one unknown token may stand for a word whose parts have many tokens.
      const size_t too_far = std::min(end, limit);
      limit = place(minus_or_zero(ruler_.started_before(end), tokens - room_));
      if (tries >= kCorrections) {
        limit = breaks_.character_start((fresh + too_far) / 2);
      } else if (limit <= fresh || limit >= too_far) {
        limit = breaks_.before(too_far);
      }
    }
    return kNoPlace;
  }

  // The last heading that starts at `at` or before it.
  Heading heading_up_to(size_t at) const {
    const auto next = std::ranges::upper_bound(headings_, at, {}, &Heading::start);
    return next == headings_.begin() ? Heading{kNoPlace, 0} : next[-1];
  }

  // The best place to end a chunk, up to `limit`. It is `fresh` or less if there is none.
  size_t best_end(size_t start, size_t fresh, size_t near_limit, size_t limit) {
    if (limit <= fresh) return fresh;
    if (headings_.empty()) return best_break(start, fresh, near_limit, limit);
    Heading heading = heading_up_to(breaks_.skip(kWhiteSpace, limit));
    if (heading.body && heading.start >= near_limit) return breaks_.end_before(start, heading.start);
    const size_t end = best_break(start, fresh, near_limit, limit);
    if (end <= fresh || (heading = heading_up_to(end - 1)).body < end) return end;
    // A heading would end the chunk. It goes to the next one, or if it began this one, gets some of its text.
    if (heading.start > fresh) return breaks_.end_before(start, heading.start);
    if (limit <= heading.body) return end;
    const size_t longer = best_break(start, heading.body, breaks_.after(heading.body), limit);
    return longer > heading.body ? longer : end;
  }

  // The same without regard to headings.
  size_t best_break(size_t start, size_t fresh, size_t near_limit, size_t limit) {
    // White space at the limit costs nothing, and may turn out to end a paragraph.
    size_t at = breaks_.best(std::min(near_limit, limit), breaks_.skip(kWhiteSpace, limit));
    if (at == kNoPlace) at = before_long_word(fresh, limit);
    if (at == kNoPlace) {
      const size_t clause = breaks_.last(kClauseEnd, near_limit, limit);
      at = clause == kNoPlace ? limit : breaks_.after(clause);
    }
    const size_t end = breaks_.end_before(start, at);
    return end > fresh ? end : breaks_.end_before(start, limit);
  }

  // The space before the word that `limit` lies in, if that word would fit a chunk of its own.
  size_t before_long_word(size_t fresh, size_t limit) {
    const size_t space = breaks_.last(kWordEnd, breaks_.after(fresh), limit);
    if (space == kNoPlace) return kNoPlace;
    const size_t word = breaks_.after(space), reach = place(ruler_.ended_by(word) + room_ + kSlackTokens);
    size_t end = breaks_.first(kWordEnd, limit, reach + 1);
    if (end == kNoPlace && reach == text_.size()) end = reach;
    return end != kNoPlace && fits(word, end) ? space : kNoPlace;
  }

  // Where the next chunk starts, so that it shares as many whole words with this one as it may.
  size_t shared_start(size_t start, size_t end) {
    size_t token = minus_or_zero(ruler_.started_before(end), overlap_);
    for (size_t at = std::max(place(token), breaks_.after(start)); at < end;) {
      at = edge_of_word(start, at);
      if (const size_t inside = breaks_.grapheme_start(start, at); inside < at) {
        at = breaks_.grapheme_end(inside);
      }
      at = breaks_.start_after(at);
      if (at <= start || at >= end) break;
      const size_t tokens = ruler_.count(at, end);
      if (tokens <= overlap_) return at;
      token = std::max(token, ruler_.ended_by(at)) + tokens - overlap_;
      at = std::max(place(token), breaks_.after(at, 2));
    }
    return kNoPlace;
  }

  // The space just before `at`, or else the one after its word. In a script without spaces, `at` itself.
  size_t edge_of_word(size_t start, size_t at) const {
    const size_t earliest = breaks_.before(at, kLongestSpacedWord);
    if (earliest > start && breaks_.last(kWordEnd, earliest, at + 1) == kNoPlace) return at;
    const size_t space = breaks_.first(kWordEnd, breaks_.before(at), breaks_.after(at, kLongestSpacedWord));
    return space == kNoPlace ? at : space;
  }

  // The grapheme whole if it fits, and else in runs of characters that do.
  void keep_grapheme(size_t start, size_t end) {
    if (fits(start, end)) return keep(start, end);
    while ((start = breaks_.skip(kWhiteSpace, start)) < end) {
      size_t at = breaks_.after(start);
      if (const size_t tokens = ruler_.count(start, at); tokens > room_) {
        chunks_.unfit = Unfit{start, read_char(bytes_of(text_) + start).code, tokens};
        return;
      }
      // The step doubles until a run is too long, and from then on halves.
      bool growing = true;
      for (size_t step = 1; step > 0; step = growing ? 2 * step : step / 2) {
        const size_t further = breaks_.after(at, step);
        const bool taken = further <= end && fits(start, further);
        if (taken) at = further;
        growing &= taken;
      }
      keep(start, at);
      start = at;
    }
  }

  const Breaks breaks_;
  Ruler& ruler_;
  const std::string_view text_;
  const size_t room_, overlap_;
  Chunks& chunks_;
  std::vector<Heading> headings_;
};

void chunk_document(const BreakTables& tables, Ruler& ruler, std::string_view text, ChunkSize size,
                    Chunks& chunks) {
  validate(text);
  const Breaks breaks(tables, text);
  const size_t start = breaks.start_after(0), stop = breaks.end_before(start, text.size());
  Chunker(tables, ruler, text.substr(start, stop - start), size, chunks).run();

  size_t byte = 0, character = 0;
  const auto in_characters = [&](size_t position) {
    position += start;
    const size_t between =
        count_characters(text.substr(0, std::max(byte, position)).substr(std::min(byte, position)));
    character = position < byte ? character - between : character + between;
    byte = position;
    return character;
  };
  for (const int64_t bound : chunks.bounds) chunks.bytes.push_back(start + bound);
  for (int64_t& bound : chunks.bounds) bound = in_characters(bound);
  if (chunks.unfit) chunks.unfit->position = in_characters(chunks.unfit->position);
}

}  // namespace

std::vector<Chunks> chunk_documents(const BreakTables& tables, const Pipeline& pipeline, Encoder& encoder,
                                    Encoder* unguarded, const Documents& documents, ChunkSize size,
                                    size_t threads) {
  std::vector<Chunks> all(documents.texts.size());
  size_t bytes = 0;
  for (const std::string_view text : documents.texts) bytes += text.size();
  std::atomic<size_t> next = 0;
  run_workers(std::min({threads, all.size(), bytes / Encoder::kLeastTask}), [&](size_t) {
    const Encoder::Lease worker(encoder);
    Ruler ruler(pipeline, *worker, unguarded);
    for (size_t index; (index = next++) < all.size();) {
      checkpoint();
      chunk_document(tables, ruler, documents.texts[index], size, all[index]);
    }
  });
  return all;
}

}  // namespace bytemill
