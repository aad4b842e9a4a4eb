// The "vocab" and "merges" of a BPE model in JSON, to flat arrays. Bad input throws
// std::invalid_argument. Whether the tokens are valid UTF-8 is left to the caller.
#pragma once

#include <string>
#include <vector>

#include "vocabulary/tokens.h"

namespace bytemill::vocabulary {

struct FlatTokens {
  std::string data;
  std::vector<uint32_t> bounds;
  std::vector<uint32_t> unmatchable;  // the empty token, and those spelled outside the alphabet
};

class JsonVocabulary {
 public:
  // From an object of tokens and their ids. A token that is listed twice has its last id.
  explicit JsonVocabulary(std::string_view json);

  size_t count() const { return count_; }

  // The id of a token as the file spells it, or kNone.
  uint32_t find(std::string_view spelling) const;

  // The tokens in the order of their ids. `alphabet` is empty, to keep them as they are spelled, or
  // holds for each byte the character below U+0800 that stands for it.
  FlatTokens flatten(std::span<const uint32_t> alphabet) const;

  // From an array of ["left", "right"] or of "left right". A merge drops the first `prefix_length`
  // bytes of its right side. A pair that is listed twice has its last rank.
  std::vector<Merge> read_merges(std::string_view json, size_t prefix_length) const;

 private:
  struct Span {
    uint32_t start = kNone, length = 0;
  };

  std::string_view spelling(Span span) const { return {spellings_.data() + span.start, span.length}; }
  uint64_t hash(std::string_view spelling) const;
  size_t probe(std::string_view wanted, uint64_t hashed) const;
  uint32_t find_joined(std::string_view left, std::string_view right, uint32_t guess) const;

  std::string spellings_;
  std::vector<Span> spans_;      // by id
  std::vector<uint32_t> slots_;  // open addressing: seven bits of the hash, then the id in 24 bits
  uint64_t seed_;
  size_t count_ = 0;
};

}  // namespace bytemill::vocabulary
