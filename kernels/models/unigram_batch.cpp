#include "models/unigram_batch.hpp"

#include <limits>

namespace bytemill {
namespace {

constexpr uint32_t kUnknownLetter = kNoToken;  // as a token's id

// Chooses with a mask, since compilers turn `?:` on these types into a branch.
template <class T>
T choose(bool first, T a, T b) {
  const uint64_t mask = -uint64_t{first};
  return std::bit_cast<T>((std::bit_cast<uint64_t>(a) & mask) | (std::bit_cast<uint64_t>(b) & ~mask));
}

}  // namespace

void UnigramBatch::add(std::string_view piece) {
  size_t place = places_;
  for (size_t at = 0; at < piece.size(); ++place) {
    const Char letter = model_.tokens.letter_at(piece, at);
    letters_[place] = letter.code;
    at += letter.size;
  }
  letters_[place] = Trie::kNoLetter;
  pieces_.push(
      {uint32_t(places_), uint32_t(place), uint32_t(text_.size()), uint32_t(text_.size() + piece.size())});
  text_.append(piece);
  places_ = place + 1;
}

std::string_view UnigramBatch::text(size_t piece) const {
  const Piece& found = pieces_[piece];
  return std::string_view(text_).substr(found.text_start, found.text_end - found.text_start);
}

void UnigramBatch::clear() {
  text_.clear();
  pieces_.size = places_ = 0;
}

void UnigramBatch::find_tokens() {
  const Trie& trie = model_.tokens;
  Walk* end = walks_;
  for (uint32_t place = 0; place < places_; ++place) {
    *end = {Trie::probe(trie.root(), letters_[place]), place};
    end += letters_[place] != Trie::kNoLetter;
    counts_[place] = 0;
  }
  found_.size = 0;
  for (uint32_t length = 1; end > walks_; ++length) {
    Token* token = found_.room(end - walks_);
    Walk* kept = walks_;
    for (const Walk* walk = walks_; walk < end; ++walk) {
      const uint32_t start = walk->start, next = letters_[start + length];
      const Trie::Prefix read = trie.resolve(walk->probe);
      const bool counts = (read.id != kNoToken) | (length == 1);
      *token = {uint16_t(start), uint16_t(start + length), read.id};
      token += counts;
      counts_[start] += counts;
      const bool goes_on = (read.followers >> next % 32 & 1) & (next != Trie::kNoLetter);
      *kept = {Trie::probe(read, next), start};
      trie.prefetch(kept->probe.hash & -uint64_t{goes_on});
      kept += goes_on;
    }
    found_.set_end(token);
    end = kept;
  }
}

void UnigramBatch::sort_tokens() {
  uint32_t total = 0;
  for (uint32_t& count : std::span(counts_, places_)) total += std::exchange(count, total);
  sorted_.size = 0;
  Scored* sorted = sorted_.room(total);
  const double* scores = model_.scores.data();
  const uint32_t unknown = model_.scores.size() - 1;
  for (const Token token : found_) {
    sorted[counts_[token.start]++] = {token, scores[std::min(token.id, unknown)]};
  }
  sorted_.size = total;
}

void UnigramBatch::find_paths() {
  find_tokens();
  sort_tokens();
  std::fill_n(sums_, places_, std::numeric_limits<double>::quiet_NaN());
  for (const Piece& piece : pieces_) sums_[piece.first_place] = 0;
  for (const auto [token, score] : sorted_) {
    const double sum = sums_[token.start] + score, best = sums_[token.end];
    const bool better = !(sum <= best);
    sums_[token.end] = choose(better, sum, best);
    last_[token.end] = choose(better, token, last_[token.end]);
  }
}

// All the paths to a place have the same sum up to the last place that no token crosses. From there each has
// at most one addition for each letter.
bool UnigramBatch::is_clear(size_t piece, double error) const {
  const uint32_t first = pieces_[piece].first_place, last = pieces_[piece].last_place;
  uint32_t reached = 0, uncrossed = 0;
  for (uint32_t index = first ? counts_[first - 1] : 0; index < counts_[last]; ++index) {
    const auto [token, score] = sorted_[index];
    uncrossed = token.start >= reached ? token.start : uncrossed;
    reached = std::max<uint32_t>(reached, token.end);
    const double lead = sums_[token.end] - (sums_[token.start] + score);
    const bool is_best = token.start == last_[token.end].start;
    if (choose(is_best, std::numeric_limits<double>::max(), lead) > 2 * error * (token.end - uncrossed))
      continue;
    // A tie matters only on the best path.
    uint32_t place = last;
    while (place > token.end) place = last_[place].start;
    if (place == token.end) return false;
  }
  return true;
}

void UnigramBatch::append_provisional(size_t piece, uint32_t first_byte_id, Ids& ids) const {
  const Piece& whole = pieces_[piece];
  uint32_t* const start = ids.room(whole.text_end - whole.text_start);
  uint32_t* out = start;
  for (uint32_t place = whole.last_place; place > whole.first_place; place = last_[place].start) {
    if (last_[place].id != kUnknownLetter) {
      *out++ = last_[place].id;
      continue;
    }
    char bytes[4];
    for (const char* end = write_char(bytes, letters_[place - 1]); end > bytes;)
      *out++ = first_byte_id + uint8_t(*--end);
  }
  std::reverse(start, out);
  ids.set_end(out);
}

// A run of unknown letters never spells a token, since that token would have had the better score.
bool UnigramBatch::append_ids(size_t piece, Ids& ids) const {
  const uint32_t first = pieces_[piece].first_place, last = pieces_[piece].last_place;
  uint32_t* const start = ids.room(last - first);
  uint32_t* out = start;
  bool any_unknown = false, spells_unknown = false, in_run = false;
  for (uint32_t place = last; place > first; place = last_[place].start) {
    const uint32_t id = last_[place].id;
    const bool is_unknown = id == kUnknownLetter;
    *out = is_unknown ? model_.unknown : id;
    out += !(is_unknown & in_run);
    in_run = is_unknown;
    any_unknown |= is_unknown;
    spells_unknown |= id == model_.unknown;
  }
  if (spells_unknown || (any_unknown && !model_.fallback.empty())) return false;
  std::reverse(start, out);
  ids.set_end(out);
  return true;
}

}  // namespace bytemill
