// Making a token early must leave the order of the other merges as it is. That holds if every merge that uses
// the token ranks after those that make it. A pair or a character for which this fails starts as bytes.
#include "vocabulary/early_merges.hpp"

#include <algorithm>
#include <array>

#include "base/utf8.hpp"
#include "tables/merge_table.hpp"

namespace bytemill::vocabulary {
namespace {

void lower(uint32_t& lowest, uint32_t rank) { lowest = std::min(lowest, rank); }

// Pairs of bytes that are sure to merge can start as one token. That saves half of all merges.
//
// In `a b c d`, the bytes b and c merge unless b first merges with a token that ends in a, or c with one that
// starts with d. So it is enough to know three ranks: that of (b, c), the lowest of any (...a, b), and the
// lowest of any (c, d...). Merely comparing with the ranks of (a, b) and (c, d) would give wrong ids.
void add_byte_pairs(HeadStart& start, Tokens tokens, std::span<const Merge> merges,
                    std::span<const uint32_t> letters, std::span<const uint32_t> first_use) {
  constexpr uint16_t kNever = 0xFFFF;
  start.pairs.assign(1 << 16, {kNever, kNever, kNever});
  start.ids.assign(letters.begin(), letters.end());
  start.ids[HeadStart::kSeparator] = kNoToken;
  std::vector<uint32_t> ranks, takes_first(1 << 16, kNone), takes_second(1 << 16, kNone);
  for (const Merge& merge : merges) {
    const bool left_is_byte = tokens.length(merge.left) == 1, right_is_byte = tokens.length(merge.right) == 1;
    if (!left_is_byte && !right_is_byte) continue;
    const size_t seam = tokens.last_byte(merge.left) + 256 * tokens.first_byte(merge.right);
    if (left_is_byte) lower(takes_first[seam], merge.rank);
    if (right_is_byte) lower(takes_second[seam], merge.rank);
    if (left_is_byte && right_is_byte && first_use[merge.result] > merge.rank && ranks.size() < kNever) {
      start.pairs[seam].number = ranks.size();
      ranks.push_back(merge.rank);
      start.ids.push_back(merge.result);
    }
  }

  for (size_t seam = 0; seam < start.pairs.size(); ++seam) {
    HeadStart::BytePair& pair = start.pairs[seam];
    const uint8_t first = seam % 256, second = seam / 256;
    if (first == HeadStart::kSeparator || second == HeadStart::kSeparator) {
      pair.number = kNever;
    } else if (letters[first] == kNoToken || letters[second] == kNoToken) {
      // A byte without a token is dropped, so that anything may become its neighbour's neighbour.
      pair.after = pair.before = 0;
    } else {
      // Ranks become places among the pairs, which fit 16 bits. Of equal ranks the leftmost merges first.
      pair.after = pair.before = ranks.size();
      if (takes_second[seam] != kNone)
        pair.after = std::ranges::lower_bound(ranks, takes_second[seam]) - ranks.begin();
      if (takes_first[seam] != kNone)
        pair.before = std::ranges::upper_bound(ranks, takes_first[seam]) - ranks.begin();
    }
  }
}

// A character's entry has its token in the low 21 bits. Then comes a bit that matches every neighbour, for
// "never", then a bit for each of 28 kinds of byte before the character, and for each of 14 kinds after it.
constexpr int kNeverBit = 21;
int kind_before(uint8_t byte) { return kNeverBit + 1 + (byte == ' ' ? 0 : byte < 0x80 ? 1 : 2 + byte % 26); }
int kind_after(uint8_t byte) { return kNeverBit + 29 + (byte < 0x80 ? 0 : 1 + byte % 13); }

// For some tokens, the lowest rank at which each merges with each kind of neighbour.
class Rivals {
 public:
  explicit Rivals(size_t tokens) : row_of_(tokens) {}

  void watch(uint32_t id) {
    if (row_of_[id]) return;
    row_of_[id] = lowest_.size();
    lowest_.emplace_back().fill(kNone);
  }
  bool watches(uint32_t id) const { return row_of_[id]; }
  void note(uint32_t id, int kind, uint32_t rank) { lower(lowest_[row_of_[id]][kind], rank); }

  // A bit for each kind from `first` up to `end` that can take the token at `rank` or before.
  uint64_t by(uint32_t id, uint32_t rank, int first, int end) const {
    uint64_t kinds = 0;
    for (int kind = first; kind < end; ++kind) kinds |= uint64_t{lowest_[row_of_[id]][kind] <= rank} << kind;
    return kinds;
  }

 private:
  std::vector<uint32_t> row_of_;
  std::vector<std::array<uint32_t, 64>> lowest_{1};  // Row 0 is nobody's.
};

// Characters of three bytes can start as one token too, which saves their own merges.
//
// Take "中", the bytes E4 B8 AD, which is whole after a merge of rank 300. Only two things can keep that from
// happening: the token on its left takes its start first, or the token on its right takes its end. If " " +
// E4 has rank 200, a space before "中" is such a rival; if it has rank 400, it is not. So for each character
// we note the kinds of neighbouring byte that end, or start, a rival token. Where neither neighbour is of
// such a kind, the character is sure to become its token.
void add_characters(HeadStart& start, Tokens tokens, std::span<const Merge> merges,
                    std::span<const uint32_t> letters, std::span<const uint32_t> first_use) {
  std::vector<const Merge*> characters, by_two_bytes(1 << 16);
  const auto inner_merge = [&](uint32_t id) -> const Merge*& {
    return by_two_bytes[load<uint16_t>(tokens[id].data())];
  };
  Rivals rivals(tokens.size());
  for (const Merge& merge : merges) {
    const std::string_view token = tokens[merge.result];
    if (token.size() == 2) inner_merge(merge.result) = &merge;
    if (token.size() == 3 && peek_char(token, 0).size == 3) {
      characters.push_back(&merge);
      rivals.watch(merge.left);
      rivals.watch(merge.right);
    }
  }
  for (const uint32_t id : letters.subspan(0x80)) {
    if (id != kNoToken) rivals.watch(id);
  }
  for (const auto [left, right, result, rank] : merges) {
    if (rivals.watches(right)) rivals.note(right, kind_before(tokens.last_byte(left)), rank);
    if (rivals.watches(left)) rivals.note(left, kind_after(tokens.first_byte(right)), rank);
  }

  start.characters.assign(1 << 16, ~uint64_t{0});
  for (const Merge* outer : characters) {
    // An inner merge makes one side of the outer one, and until then exposes a single byte at that end.
    const bool inner_is_left = tokens.length(outer->left) == 2;
    const Merge* inner = inner_merge(inner_is_left ? outer->left : outer->right);
    if (!inner) continue;
    const uint32_t done = std::max(outer->rank, inner->rank);
    if (first_use[outer->result] <= done) continue;
    const int before = kind_before(' '), after = kind_after(' ');
    start.characters[peek_char(tokens[outer->result], 0).code] =
        outer->result | rivals.by(outer->left, done, before, after) |
        rivals.by(outer->right, done, after, 64) |
        (inner_is_left ? rivals.by(inner->left, inner->rank, before, after)
                       : rivals.by(inner->right, inner->rank, after, 64));
  }

  for (const auto kind_of : {kind_before, kind_after}) {
    for (int byte = 0; byte < 256; ++byte) {
      // Past a byte that is dropped, anything may be the neighbour.
      uint64_t kinds = letters[byte] == kNoToken ? ~uint64_t{0} << kNeverBit : uint64_t{1} << kind_of(byte);
      if (byte == HeadStart::kSeparator) kinds = 0;
      start.neighbour_kinds.push_back(kinds | uint64_t{1} << kNeverBit);
    }
  }
}

}  // namespace

HeadStart early_merges(Tokens tokens, std::span<const Merge> merges, std::span<const uint32_t> letters) {
  std::vector<uint32_t> first_use(tokens.size(), kNone);
  for (const Merge& merge : merges) {
    lower(first_use[merge.left], merge.rank);
    lower(first_use[merge.right], merge.rank);
  }
  HeadStart start;
  add_byte_pairs(start, tokens, merges, letters, first_use);
  add_characters(start, tokens, merges, letters, first_use);
  return start;
}

}  // namespace bytemill::vocabulary
