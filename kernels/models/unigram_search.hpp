// Unigram's best path through one piece, with every sum as the reference takes it.
#pragma once

#include <cmath>

#include "base/checkpoint.hpp"
#include "models/direct.hpp"
#include "models/unigram.hpp"

namespace bytemill {

// sentencepiece counts from zero again when a sum has grown past this, so as not to lose more precision.
constexpr float kLargestSum = 100000;

// Finds the best path to each place from left to right. A long piece is held only from the last place that
// no token crosses, since every path passes through that.
template <class Score>
class UnigramSession : public DirectSession {
 public:
  explicit UnigramSession(const UnigramTables& model) : model_(model) {}

  size_t held() const override { return DirectSession::held() + sizeof(Place) * places_.capacity(); }

 protected:
  // Calls found(id, Range) for each token of the best path, and for each unknown letter. The sums begin at
  // `sum`. Returns the last of them.
  Score search(std::string_view piece, Score sum, auto found) {
    places_.size = 0;
    places_.push({sum, kNoToken, 0, Trie::kNoLetter, 0});
    const size_t longest = std::max<size_t>(1, model_.tokens.longest());
    size_t at = 0, reached = 0;
    for (size_t steps = 1; places_[at].offset < piece.size(); ++steps) {
      const bool more = places_[places_.size - 1].offset < piece.size();
      if (more && places_.size <= at + longest) read_letters(piece, longest + kReadAhead);
      if constexpr (std::is_same_v<Score, float>) rebase(at, reached);
      reached = std::max(reached, at + offer_tokens(&places_[at]));
      ++at;
      if (at == reached && at >= kMostHeld) {
        follow_best_path(at, found);
        places_.set_end(std::copy(&places_[at], places_.end(), places_.begin()));
        at = reached = 0;
      }
      if (steps % 4096 == 0) checkpoint();
    }
    follow_best_path(at, found);
    return places_[at].score;
  }

  void encode(std::string_view piece, TokenSink sink) override {
    Range run{0, 0};  // of unknown letters, which the next may lengthen; its end is 0 if there is none
    search(piece, 0, [&](uint32_t id, Range range) {
      if (id == model_.unknown) {
        run = {run.end ? run.start : range.start, range.end};
        return;
      }
      if (run.end) add_unknown(piece, std::exchange(run, {}), sink);
      sink.add(id, range);
    });
    if (run.end) add_unknown(piece, run, sink);
  }

 private:
  static constexpr size_t kReadAhead = 64, kMostHeld = 4096;

  // A place between two letters.
  struct Place {
    Score score;      // of the best path that ends here
    uint32_t id;      // of its last token
    uint32_t length;  // of that token in letters, or 0 while there is no path
    uint32_t letter;  // that follows, or kNoLetter after the last that has been read
    size_t offset;    // in the piece
  };

  void add_unknown(std::string_view piece, Range run, TokenSink sink) const {
    const auto& [tokens, scores, unknown, unknown_score, fallback, sentencepiece] = model_;
    const std::string_view text = piece.substr(run.start, run.end - run.start);
    // tokenizers looks up the run's text, which finds "<unk>" where the text spells that out.
    if (const uint32_t id = sentencepiece ? kNoToken : tokens.id_of(text); id != kNoToken) {
      return sink.add(id, run);
    }
    const auto has_token = [&](uint8_t byte) { return model_.fallback[byte] != kNoToken; };
    if (fallback.empty() || !std::ranges::all_of(text, has_token)) return sink.add(unknown, run);
    for (size_t at = run.start; at < run.end;) {
      const Range letter{at, at + tokens.letter_at(piece, at).size};
      for (; at < letter.end; ++at) sink.add(fallback[bytes_of(piece)[at]], sentencepiece ? letter : run);
    }
  }

  // Adds up to `count` places, and fetches the trie's slots for the short runs of letters that end at each.
  void read_letters(std::string_view piece, size_t count) {
    const Trie& tokens = model_.tokens;
    const uint64_t empty = tokens.root().hash;
    uint64_t one = empty, two = empty, three = empty;
    Place* last = places_.room(count) - 1;
    for (size_t offset = last->offset; count > 0 && offset < piece.size(); --count) {
      const Char letter = tokens.letter_at(piece, offset);
      offset += letter.size;
      last->letter = letter.code;
      *++last = {0, kNoToken, 0, Trie::kNoLetter, offset};
      tokens.prefetch(Trie::mix(three, letter.code));
      three = Trie::mix(two, letter.code);
      two = Trie::mix(one, letter.code);
      one = Trie::mix(empty, letter.code);
      tokens.prefetch(three);
      tokens.prefetch(two);
    }
    places_.set_end(last + 1);
  }

  void rebase(size_t at, size_t reached) {
    const Score sum = places_[at].score;
    if (std::abs(sum) <= kLargestSum) return;
    for (size_t i = at; i <= reached; ++i) places_[i].score -= sum;
  }

  // Tries every token that starts at a place. Returns how many letters ahead the longest of them may end.
  size_t offer_tokens(Place* start) const {
    const double* scores = model_.scores.data();
    const uint32_t no_score = model_.scores.size() - 1;
    const Score sum = start->score;
    Trie::Prefix read = model_.tokens.root();
    uint32_t length = 0, farthest = 1;
    bool letter_is_token = false;
    while (model_.tokens.extend(read, start[length].letter)) {
      Place& end = start[++length];
      const bool is_token = read.id != kNoToken;
      const Score score = sum + Score(scores[std::min(read.id, no_score)]);
      if (is_token && (end.length == 0 || score > end.score)) {
        end = {score, read.id, length, end.letter, end.offset};
      }
      farthest = is_token ? length : farthest;
      letter_is_token |= is_token & (length == 1);
    }
    if (!letter_is_token) {
      Place& end = start[1];
      const Score score = sum + Score(model_.unknown_score);
      if (end.length == 0 || score > end.score) {
        end = {score, required_unknown(model_.unknown), 1, end.letter, end.offset};
      }
    }
    return farthest;
  }

  // Reports the best path from the first place held to `end`.
  void follow_best_path(size_t end, auto& found) {
    path_.clear();
    for (; end > 0; end -= places_[end].length) path_.push_back(end);
    size_t offset = places_[0].offset;
    for (auto step = path_.rbegin(); step != path_.rend(); ++step) {
      const Place& place = places_[*step];
      found(place.id, Range{std::exchange(offset, place.offset), place.offset});
    }
  }

  const UnigramTables& model_;
  Buffer<Place> places_;
  std::vector<size_t> path_;  // the places where tokens end, from the last to the first
};

}  // namespace bytemill
