// The two big parts of a tokenizer.json, its model's "vocab" and "merges", read into flat arrays in one
// pass. The caller parses the rest, and checks that the tokens are UTF-8.
#pragma once

#include <string>
#include <vector>

#include "tables/tokens.hpp"
#include "vocabulary/json_file.hpp"
#include "vocabulary/spellings.hpp"

namespace bytemill::vocabulary {

struct FlatTokens {
  std::string data;
  std::vector<uint32_t> bounds;
  std::vector<uint32_t> unmatchable;  // the empty token, and those spelled outside the alphabet
};

class TokenizerJson {
 public:
  // Throws std::invalid_argument, with a message for the user, if `json` is damaged.
  TokenizerJson(std::string_view json, size_t threads);

  // The file with those two parts emptied.
  const std::string& rest() const { return rest_; }
  const Spellings& spellings() const { return spellings_; }
  // A pair that is listed twice has its last rank.
  std::span<const Merge> merges() const { return merges_; }

  // The tokens in the order of their ids. `alphabet` is empty, to keep them as they are spelled, or
  // holds for each byte the character below U+0800 that stands for it.
  FlatTokens flatten(std::span<const uint32_t> alphabet) const;

 private:
  void read_model(JsonFile& cursor, auto leave_out);
  void read_vocab(JsonFile& cursor);
  void read_merges(JsonFile& cursor);
  void drop_repeated_merges();

  std::string rest_;
  Spellings spellings_;
  std::vector<Merge> merges_;
  size_t size_;  // of the file
  size_t threads_;
  size_t prefix_length_ = 0;  // of "continuing_subword_prefix", which a merge drops from its right side
};

}  // namespace bytemill::vocabulary
