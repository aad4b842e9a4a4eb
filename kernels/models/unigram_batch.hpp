// Unigram's best paths for many short pieces at once, with the sums of tokenizers.
//
// Taken piece by piece, most of the time goes to guessing wrongly where each walk through the trie ends. Here
// all walks of all pieces advance one letter at a time, and the tokens that they find are then tried in one
// flat loop. Neither loop has a branch that depends on the text, except for collisions in the trie.
#pragma once

#include "models/unigram.hpp"

namespace bytemill {

class UnigramBatch {
 public:
  // The model has an unknown token, and its `unknown_score` is negative if `append_ids` is to be used.
  explicit UnigramBatch(const UnigramTables& model) : model_(model) {}

  bool fits(std::string_view piece) const { return places_ + piece.size() < kPlaces; }
  void add(std::string_view piece);
  size_t size() const { return pieces_.size; }
  std::string_view text(size_t piece) const;
  void clear();

  void find_paths();
  // Appends nothing and returns false if the piece has unknown text whose ids depend on its spelling.
  bool append_ids(size_t piece, Ids& ids) const;
  // Appends the best path, with an unknown letter as its bytes, each added to `first_byte_id`.
  void append_provisional(size_t piece, uint32_t first_byte_id, Ids& ids) const;
  // Whether it stays the best if each addition errs by up to `error`.
  bool is_clear(size_t piece, double error) const;

 private:
  // A piece has a place before each of its letters, and one more at its end.
  static constexpr size_t kPlaces = 1024;

  struct Piece {
    uint32_t first_place, last_place, text_start, text_end;
  };
  struct Walk {
    Trie::Probe probe;
    uint32_t start;
  };
  struct Token {
    uint16_t start, end;
    uint32_t id;
  };
  struct Scored {
    Token token;
    double score;
  };

  void find_tokens();
  void sort_tokens();

  const UnigramTables& model_;
  std::string text_;
  Buffer<Piece> pieces_;
  Buffer<Token> found_;    // by length
  Buffer<Scored> sorted_;  // by start
  size_t places_ = 0;
  uint32_t letters_[kPlaces];
  uint32_t counts_[kPlaces];  // of the tokens that start at each place; once sorted, at it or before
  double sums_[kPlaces];      // of the best path to each place, or NaN while there is none
  Token last_[kPlaces] = {};  // of that path
  Walk walks_[kPlaces];
};

}  // namespace bytemill
