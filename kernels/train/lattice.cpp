#include "train/lattice.hpp"

#include <cmath>

#include "base/parallel.hpp"

namespace bytemill {
namespace {

constexpr size_t kLongestRow = 4096;  // A longer piece is parted, which bounds what a thread holds.
constexpr size_t kRowsInTask = 512;
// The probability of a long row would underflow. A token's is at least 2^-40, so that the kLongest sums that
// are scaled together stay within a double's range.
constexpr double kLeastProbability = 0x1p-40, kTiny = 0x1p-300;

}  // namespace

// What one thread needs for a row, and the sums of all its rows.
struct Lattice::Sweep {
  struct Edge {
    double weight;
    uint32_t token;
    uint16_t start, end;
  };

  std::vector<uint64_t> used;  // These are whole numbers, so that the order of the rows changes no sum.
  Buffer<Edge> edges;
  double rest[kLongestRow + kLongest + 1] = {}, inverse[kLongestRow], flow[kLongestRow + 1];
};

Lattice::Lattice(const vocabulary::Tokens& tokens, bool byte_level, size_t cells, size_t threads)
    : trie_(tokens, byte_level, {}),
      none_(tokens.size()),
      threads_(threads),
      first_letters_(none_ + 1, Trie::kNoLetter),
      prefixes_(none_, none_),
      usable_(none_ + 1, none_),
      tokens_(none_) {
  if (trie_.longest() > kLongest || cells + tokens.data.size() >= UINT32_MAX) {
    throw std::invalid_argument("the sizes do not fit the lattice");
  }
  cells_.set_capacity(cells + tokens.data.size());
  for (uint32_t id = 0; id < none_; ++id) {
    const std::string_view text = tokens[id];
    Trie::Prefix prefix = trie_.root();
    letters_.size = 0;
    for (size_t at = 0; at < text.size();) {
      if (prefix.id != kNoToken) prefixes_[id] = prefix.id;
      const Char letter = trie_.letter_at(text, at);
      trie_.extend(prefix, letter.code);
      letters_.push(letter.code);
      at += letter.size;
    }
    if (!text.empty()) first_letters_[id] = letters_[0];
    tokens_[id].letters = letters_.size;
    spellings_.push(add_row({letters_.data(), letters_.size}, 0));
  }
}

Lattice::Row Lattice::add_row(std::span<const uint32_t> letters, uint64_t count) {
  const Row row{count, uint32_t(cells_.size), uint32_t(letters.size())};
  for (size_t start = 0; start < letters.size(); ++start) {
    uint32_t longest = none_;
    Trie::Prefix prefix = trie_.root();
    for (size_t at = start; at < letters.size() && trie_.extend(prefix, letters[at]); ++at) {
      if (prefix.id != kNoToken) longest = prefix.id;
    }
    cells_.push(longest);
  }
  return row;
}

void Lattice::add(std::span<const uint32_t> symbols, uint64_t count) {
  total_ += double(count) * symbols.size();
  for (; !symbols.empty(); symbols = symbols.subspan(letters_.size)) {
    letters_.size = 0;
    for (const uint32_t id : symbols.first(std::min(symbols.size(), kLongestRow)))
      letters_.push(first_letters_[std::min(id, none_)]);
    pieces_.push(add_row({letters_.data(), letters_.size}, count));
  }
}

void Lattice::take(std::span<const double> probabilities) {
  if (probabilities.size() != none_) throw std::invalid_argument("each token needs one probability");
  for (uint32_t id = 0; id < none_; ++id) {
    uint32_t usable = id;
    while (usable != none_ && probabilities[usable] == 0) usable = prefixes_[usable];
    usable_[id] = usable;
  }
  for (uint32_t id = 0; id < none_; ++id) {
    tokens_[id].probability = std::max(probabilities[id], kLeastProbability);
    tokens_[id].shorter = usable_[prefixes_[id]];
  }
}

// From right to left, `rest` gets the probability of the text that follows each place. From left to right,
// the row's count then flows along the tokens that start at each place, in proportion to their part of that.
void Lattice::expect_row(const Row& row, double scale, Sweep& sweep) const {
  double *rest = sweep.rest, *flow = sweep.flow;
  sweep.edges.size = 0;
  Sweep::Edge *const first = sweep.edges.room(row.size * kLongest), *edge = first;
  rest[row.size] = 1;
  for (uint16_t at = row.size; at-- > 0;) {
    double sum = 0;
    uint32_t id = usable_[cells_[row.start + at]];
    if (id == none_) *edge++ = {sum = rest[at + 1], none_, at, uint16_t(at + 1)};
    for (; id != none_; id = tokens_[id].shorter) {
      const uint16_t end = at + tokens_[id].letters;
      *edge = {tokens_[id].probability * rest[end], id, at, end};
      sum += edge++->weight;
    }
    rest[at] = sum;
    sweep.inverse[at] = 1 / sum;
    flow[at + 1] = 0;
    if (sum < kTiny) [[unlikely]] {
      for (size_t ahead = at; ahead <= std::min<size_t>(at + kLongest, row.size); ++ahead)
        rest[ahead] /= kTiny;
    }
  }
  flow[0] = row.count * scale;
  while (edge-- != first) {
    const double share = edge->weight * sweep.inverse[edge->start] * flow[edge->start];
    flow[edge->end] += share;
    sweep.used[edge->token] += int64_t(share);
  }
}

std::vector<double> Lattice::expect(std::span<const double> probabilities) {
  take(probabilities);
  const double scale = std::ldexp(1, 60 - std::ilogb(total_ + 1));
  const size_t tasks = (pieces_.size + kRowsInTask - 1) / kRowsInTask;
  std::vector<Sweep> sweeps(std::min(threads_, tasks));
  parallel_for(tasks, threads_, [&](size_t task, size_t worker) {
    sweeps[worker].used.resize(none_ + 1);
    for (size_t row = task * kRowsInTask; row < std::min(pieces_.size, (task + 1) * kRowsInTask); ++row)
      expect_row(pieces_[row], scale, sweeps[worker]);
  });
  std::vector<double> counts(none_);
  for (uint32_t id = 0; id < none_; ++id) {
    uint64_t sum = 0;
    for (const Sweep& sweep : sweeps) sum += sweep.used.empty() ? 0 : sweep.used[id];
    counts[id] = sum / scale;
  }
  return counts;
}

std::vector<double> Lattice::second_best(std::span<const double> probabilities) {
  take(probabilities);
  std::vector<double> found(none_);
  for (uint32_t spelled = 0; spelled < none_; ++spelled) {
    const Row& row = spellings_[spelled];
    if (probabilities[spelled] == 0 || row.size == 0) continue;
    double best[kLongest + 1] = {};
    best[row.size] = 1;
    for (size_t at = row.size; at-- > 0;) {
      for (uint32_t id = usable_[cells_[row.start + at]]; id != none_; id = tokens_[id].shorter) {
        if (id != spelled)
          best[at] = std::max(best[at], tokens_[id].probability * best[at + tokens_[id].letters]);
      }
    }
    found[spelled] = best[0];
  }
  return found;
}

}  // namespace bytemill
