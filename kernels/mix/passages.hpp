// Finding the passages of a benchmark's items in documents.
//
// A passage is 13 words in a row, or all of an item that has 8 to 12. A document holds it if it has the same
// letters, from the start of a word to the end of one. So "well-known", "well known" and "Wellknown" are
// alike, and "cats" does not end a passage that ends in "cat". But where a document has lost its spaces, no
// one can tell where its words start. So among 16 letters or more with no white space between them, a match
// may start and end at any letter, if at least a third of the passage's words have been run together.
#pragma once

#include <array>
#include <optional>

#include "mix/letters.hpp"

namespace bytemill {

// A passage, by its place among the letters of all the items.
struct Passage {
  uint32_t start = 0, size = 0;
};

class Passages {
 public:
  // Item i is data[ends[i - 1]:ends[i]]. Throws std::length_error if the items have over 2 GB of letters.
  Passages(const Folding& folding, std::string_view data, std::span<const int64_t> ends);

  size_t too_short() const { return too_short_; }  // items
  size_t longest() const { return longest_; }      // bytes of a passage

  // The first passage that starts before a text's letter `stop`. `edges` is scratch space.
  std::optional<Passage> find(Letters& text, size_t stop, Buffer<uint32_t>& edges) const;
  // The first item that has it, and its words with spaces between them.
  size_t item_of(Passage passage) const;
  std::string words_of(Passage passage) const;

 private:
  // A set of hashes that takes one read to ask, and errs in under one case in 200.
  class Filter {
   public:
    explicit Filter(size_t count = 0);
    void prefetch(uint64_t hash) const { __builtin_prefetch(&word(hash)); }
    void add(uint64_t hash) { word(hash) |= bits(hash); }
    bool may_have(uint64_t hash) const { return !(bits(hash) & ~word(hash)); }

   private:
    static uint64_t bits(uint64_t hash);
    uint64_t& word(uint64_t hash) const { return pages_.as<uint64_t>()[(hash >> 32) * words_ >> 32]; }

    size_t words_;
    Pages pages_;
  };
  // The first letters of the passages of 8 to 15 bytes, of 16 to 31, and of more. Most words fail here.
  struct Gate {
    size_t passages = 0;
    Filter heads;
  };
  // In the table of all passages. The tag has a passage's size in its low bits, as far as they hold it.
  struct Entry {
    uint32_t tag, start;
  };

  std::vector<Passage> list(const Folding& folding);
  void index(std::span<const Passage> passages);
  size_t home_of(uint64_t hash) const { return (hash >> 32) * slots_ >> 32; }
  Entry& entry_of(std::string_view letters, uint64_t hash) const;
  // `edges` are the places at which a match may start or end, with the text's end as the last.
  using Edges = std::span<const uint32_t>;
  std::optional<Passage> find_at(const Letters& text, Edges edges, size_t head) const;
  bool is_match(const Letters& text, size_t start, Passage passage) const;

  const Folding& folding_;
  Letters items_;
  std::vector<uint32_t> first_words_{0}, item_ends_;
  size_t too_short_ = 0, longest_ = 0, slots_ = 0;
  std::array<Gate, 3> gates_;
  Pages table_{sizeof(Entry)};
};

// Searches documents whose ids come a window at a time.
class PassageFinder {
 public:
  struct Match {
    size_t document;  // its index among the ends
    Passage passage;
  };

  PassageFinder(const TokenLetters& tokens, const Passages& passages) : passages(passages), tokens_(tokens) {}

  // Returns the first match in each document that ends here. Any later ids belong to one that goes on.
  std::vector<Match> add(std::span<const uint32_t> ids, std::span<const int64_t> ends);

  const Passages& passages;

 private:
  void search_and_forget();

  const TokenLetters& tokens_;
  Letters text_;
  Buffer<uint32_t> edges_;
  std::optional<Passage> found_;
};

}  // namespace bytemill
