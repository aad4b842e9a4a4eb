#include "vocabulary/reachable.hpp"

#include <algorithm>
#include <bit>

#include "base/parallel.hpp"
#include "base/random.hpp"
#include "base/utf8.hpp"
#include "simd/loops.hpp"
#include "tables/words.hpp"

namespace bytemill::vocabulary {
namespace {

Char letter_at(std::string_view token, size_t at, bool byte_level) {
  return byte_level ? Char{bytes_of(token)[at], 1} : peek_char(token, at);
}

// For each byte or character, its token if some merge uses that, and else kNoToken.
std::vector<uint32_t> merging_letters(Tokens tokens, std::span<const Merge> merges, bool byte_level) {
  std::vector<uint8_t> used(tokens.size());
  for (const Merge& merge : merges) used[merge.left] = used[merge.right] = 1;
  std::vector<uint32_t> letters(byte_level ? 256 : 0x110000, kNoToken);
  for (uint32_t id = 0; id < tokens.size(); ++id) {
    if (tokens.length(id) > (byte_level ? 1 : 4) || tokens.length(id) == 0 || !used[id]) continue;
    const Char letter = letter_at(tokens[id], 0, byte_level);
    if (letter.size == tokens.length(id)) letters[letter.code] = id;
  }
  return letters;
}

// How each token is made, for a model in which every token ranks after its two parts. Training gives those.
//
// Both sides of a merge then grow in order of rank, so it is known which tokens meet at their seam, and until
// when. For "ab" + "cd", where "ab" has rank 5 and "cd" rank 8, those are (b, c) until 5 and (ab, c) until 8.
// The merge is reached unless one of these pairs merges first. That takes a few look-ups, and no text.
class Ancestry {
 public:
  Ancestry(size_t tokens, std::span<const uint32_t> letters)
      : bits_(std::bit_width(2 * tokens + 16)),
        origin_pages_(Pages::scattered(tokens * sizeof(Origin))),
        slot_pages_(Pages::scattered(sizeof(uint32_t) << bits_)),
        earliest_(size_t{1} << bits_, 0xFF) {
    std::fill_n(origins_, tokens, Origin{0, 0, kNever});
    for (const uint32_t id : letters) {
      if (id != kNoToken) origins_[id].time = 0;
    }
  }

  // Appends the reachable merges. Returns false if the model is not of that kind.
  bool find(std::span<const Merge> merges, std::vector<Merge>& reached) {
    uint32_t time = 0;
    for (size_t row = 0; row < merges.size(); ++row) {
      if (row % (1 << 12) == 0) checkpoint();
      const Merge &merge = merges[row], &soon = merges[std::min(row + 8, merges.size() - 1)];
      __builtin_prefetch(&origins_[soon.left]);
      __builtin_prefetch(&origins_[soon.right]);
      __builtin_prefetch(&slots_[home(soon.left, soon.right)]);
      time += row == 0 || merge.rank != merges[row - 1].rank;
      if (!is_open(merge, time) || !seam_holds(merge.left, merge.right)) continue;
      add(merge, time);
      reached.push_back(merge);
    }
    // The shortest token that ranks before one of its parts would show here, since those parts were found.
    return std::ranges::none_of(merges, [&](const Merge& merge) {
      return is_open(merge, kNever) && seam_holds(merge.left, merge.right);
    });
  }

 private:
  static constexpr uint32_t kNever = kNoToken;

  // A time rises with the rank. That of a letter is 0, and that of a token that is not made is kNever.
  struct Origin {
    uint64_t left : 21, right : 21, time : 22;
  };

  // Whether both sides were made before `time`, and the result not at all.
  bool is_open(const Merge& merge, uint32_t time) const {
    return origins_[merge.result].time == kNever && origins_[merge.left].time < time &&
           origins_[merge.right].time < time;
  }

  // Undoes the merges at the seam, the latest first. Of equal ranks, the leftmost merges first.
  bool seam_holds(uint32_t left, uint32_t right) const {
    for (;;) {
      const Origin on_left = origins_[left], on_right = origins_[right];
      const uint32_t latest = std::max<uint32_t>(on_left.time, on_right.time);
      if (latest == 0) return true;
      // No processor could predict which side it is, so a mask chooses.
      const uint32_t right_is_later = on_right.time == latest, mask = -right_is_later;
      left = (left & mask) | (on_left.right & ~mask);
      right = (on_right.left & mask) | (right & ~mask);
      if (merges_before(left, right, latest + right_is_later)) return false;
    }
  }

  size_t home(uint32_t left, uint32_t right) const {
    const uint64_t product = MergeTable::View::pair(left, right) * multiplier_;
    return (product ^ product >> 32) * 0x9E3779B97F4A7C15 >> (64 - bits_);
  }
  size_t next(size_t slot) const { return (slot + 1) & ((size_t{1} << bits_) - 1); }
  // A time in one byte, which never falls as the time rises: its logarithm, in eighths.
  static uint8_t roughly(uint32_t time) { return (std::bit_cast<uint32_t>(float(time)) >> 20) - 8 * 127; }

  bool merges_before(uint32_t left, uint32_t right, uint32_t time) const {
    if (earliest_[home(left, right)] > roughly(time)) return false;
    for (size_t slot = home(left, right); slots_[slot]; slot = next(slot)) {
      const Origin origin = origins_[slots_[slot] - 1];
      if (origin.left == left && origin.right == right) return origin.time < time;
    }
    return false;
  }

  void add(const Merge& merge, uint32_t time) {
    origins_[merge.result] = {merge.left, merge.right, time};
    size_t slot = home(merge.left, merge.right);
    earliest_[slot] = std::min(earliest_[slot], roughly(time));
    while (slots_[slot]) slot = next(slot);
    slots_[slot] = merge.result + 1;
  }

  const int bits_;
  const uint64_t multiplier_ = random_seed() | 1;
  const Pages origin_pages_, slot_pages_;
  Origin* const origins_ = origin_pages_.as<Origin>();
  uint32_t* const slots_ = slot_pages_.as<uint32_t>();  // open addressing: a pair's result plus 1, or 0
  // For each slot, the rough time of the first pair that has its home there. It spares most reads of the
  // slots.
  std::vector<uint8_t> earliest_;
};

// Merges each token's own text, and notes the right side of the merge that leaves the token itself.
std::vector<uint32_t> last_right_sides(Tokens tokens, std::span<const Merge> merges,
                                       std::span<const uint32_t> letters, bool byte_level, size_t threads) {
  const MergeTable table(merges);
  std::vector<uint32_t> rights(tokens.size(), kNoToken);
  constexpr uint32_t kTask = 512;  // tokens
  parallel_for((tokens.size() + kTask - 1) / kTask, threads, [&](size_t task, size_t) {
    Words words;
    uint32_t first = task * kTask;
    for (uint32_t id = first; id < std::min<size_t>(first + kTask, tokens.size()); ++id) {
      for (size_t at = 0; at < tokens.length(id);) {
        const Char letter = letter_at(tokens[id], at, byte_level);
        words.symbols.push(letter.size ? letters[letter.code] : kNoToken);
        at += std::max(1u, letter.size);
      }
      words.close(table);
    }
    loops().merge(table, words);
    for (const Word& word : words.words) {
      if (word.count == 1 && words.symbols[word.start + 1] == first) rights[first] = word.last_right;
      ++first;
    }
  });
  return rights;
}

}  // namespace

std::vector<Merge> reachable_merges(Tokens tokens, std::span<const Merge> merges, bool byte_level,
                                    size_t threads) {
  const std::vector<uint32_t> letters = merging_letters(tokens, merges, byte_level);
  std::vector<Merge> reached;
  reached.reserve(std::min<size_t>(merges.size(), tokens.size()));
  prefer_huge_pages(reached.data(), reached.capacity() * sizeof(Merge));
  const bool fits = std::max<size_t>(tokens.size(), merges.size()) < kNoToken;
  if (fits && Ancestry(tokens.size(), letters).find(merges, reached)) return reached;

  reached.clear();
  const std::vector<uint32_t> rights = last_right_sides(tokens, merges, letters, byte_level, threads);
  for (const Merge& merge : merges) {
    if (rights[merge.result] == merge.right) reached.push_back(merge);
  }
  return reached;
}

std::vector<uint8_t> joined_bytes(Tokens tokens, std::span<const Merge> merges) {
  // These are small enough for the processor's cache, which the tokens are not.
  std::vector<uint8_t> firsts(tokens.size()), lasts(tokens.size());
  for (uint32_t id = 0; id < tokens.size(); ++id) {
    if (tokens.length(id) == 0) continue;
    firsts[id] = tokens.first_byte(id);
    lasts[id] = tokens.last_byte(id);
  }
  std::vector<uint8_t> joins(1 << 16);
  for (const Merge& merge : merges) joins[256 * lasts.at(merge.left) + firsts.at(merge.right)] = 1;
  return joins;
}

}  // namespace bytemill::vocabulary
