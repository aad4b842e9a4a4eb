// Every way to spell each piece with a list of tokens, for estimating a Unigram model.
//
// The tokens that start at one place are prefixes of each other. So a cell holds only the longest, and each
// token names the next shorter one. In "there", the first cell may hold "there", which leads to "the", "th"
// and "t". Text is searched once, and a token is removed by giving it the probability 0.
#pragma once

#include <span>
#include <vector>

#include "models/trie.hpp"

namespace bytemill {

class Lattice {
 public:
  static constexpr size_t kLongest = 16;  // the most letters in a token

  // An empty token is never used. `cells` has one for each symbol and each piece that will be added.
  Lattice(const vocabulary::Tokens& tokens, bool byte_level, size_t cells, size_t threads);

  // Each symbol is the id of a token of one letter, or past the ids for a letter that has no token.
  void add(std::span<const uint32_t> symbols, uint64_t count);
  // How often each token is used, on average over all spellings, if tokens have these probabilities.
  std::vector<double> expect(std::span<const double> probabilities);
  // For each token, the probability of the best way to spell it with other tokens, or 0 if there is none.
  std::vector<double> second_best(std::span<const double> probabilities);

 private:
  struct Token {
    double probability;
    uint32_t letters, shorter;  // `shorter` passes over the tokens that are removed
  };
  struct Row {
    uint64_t count;
    uint32_t start, size;  // in `cells_`
  };
  struct Sweep;

  Row add_row(std::span<const uint32_t> letters, uint64_t count);
  void take(std::span<const double> probabilities);
  void expect_row(const Row& row, double scale, Sweep& sweep) const;

  const Trie trie_;
  const uint32_t none_;  // one past the ids
  const size_t threads_;
  std::vector<uint32_t> first_letters_, prefixes_;  // of each token; its longest prefix that is a token
  std::vector<uint32_t> usable_;                    // each token itself, or else its longest prefix in use
  std::vector<Token> tokens_;
  Ids cells_, letters_;
  Buffer<Row> spellings_, pieces_;  // a row for each token, and those of the pieces
  double total_ = 0;                // of the pieces' letters, by their counts
};

}  // namespace bytemill
