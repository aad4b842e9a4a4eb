// The text of ids with only its letters and digits, in one case, and the places where its words start.
//
//     "It's  Café-time!"    letters  itscafetime
//                           starts   0 2 3 7
//                           spaces   3 3
#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/memory.hpp"
#include "tables/code_table.hpp"

namespace bytemill {

// runtime/letters.py lists these in the same order. A character of the last three kinds is of a script
// without spaces: a word may start and end at it, and it counts as that share of one.
enum class LetterKind : uint8_t { kBreak, kSpace, kIgnored, kLetter, kWholeWord, kHalfWord, kThirdWord };

// A text so far. Its tokens may end inside a word, or inside a character.
struct Letters {
  // So many bytes can be read after the last letter.
  static constexpr size_t kSlack = 16;

  Buffer<char> letters;
  Buffer<uint32_t> starts, spaces;
  bool in_word = false;
  std::string unfinished;

  std::string_view view() const { return {letters.data(), letters.size}; }
  void clear() { letters.size = starts.size = spaces.size = 0, in_word = false, unfinished.clear(); }
};

// The letters of a text, read as a number in base 256, modulo 2^64 - 59. Unlike a hash, that of a whole text
// can be had from those of its parts. Shards store it, so it may never change.
struct Remainder {
  uint64_t value = 0, size = 0;  // The size is in bytes.

  void add(std::string_view letters);
};

class Folding {
 public:
  // An entry has a character's kind in its lowest three bits. The rest is 0, or the place in `replacements`
  // of what stands for the character, which a 0 ends.
  Folding(CodeTable<uint32_t> entries, std::vector<uint32_t> replacements);

  LetterKind kind(uint32_t code) const { return LetterKind(entries_[code] & 7); }
  // Bytes that are not UTF-8 part words.
  void add(std::string_view bytes, Letters& text) const;
  Remainder remainder_of(std::string_view bytes, Letters& scratch) const;

 private:
  size_t add_ascii(std::string_view bytes, size_t at, Letters& text) const;

  std::array<char, 128> ascii_{};  // the letter of each, or 0 for a break
  // The letters of two bytes of ASCII, by their value as a little-endian number.
  struct Pair {
    char letters[2];
    uint16_t count;
  };
  std::vector<Pair> pairs_ = std::vector<Pair>(1 << 15);
  CodeTable<uint32_t> entries_;
  std::vector<uint32_t> replacements_;
};

// What each token of a vocabulary adds to a text.
class TokenLetters {
 public:
  // Token i is data[ends[i - 1]:ends[i]].
  TokenLetters(const Folding& folding, std::string_view data, std::span<const int64_t> ends);

  void add(std::span<const uint32_t> ids, Letters& text) const;

 private:
  // Most tokens are a few letters of one word, perhaps between breaks. One copy writes them.
  struct alignas(16) Slot {
    char letters[14];
    uint8_t size, flags;
  };
  // What a token does, if the text before it ends between words (the lower bit of a pair) or in a word.
  enum Flag : uint8_t { kStartsWord = 1, kEndsInWord = 4, kHasSpace = 16, kIrregular = 32 };

  std::string_view spelling(size_t id) const { return {&data_[bounds_[id]], bounds_[id + 1] - bounds_[id]}; }

  const Folding& folding_;
  std::string data_;
  std::vector<size_t> bounds_{0};
  std::vector<Slot> slots_;
};

// Finds the remainders of documents whose ids come a window at a time.
class RemainderFinder {
 public:
  explicit RemainderFinder(const TokenLetters& tokens) : tokens_(tokens) {}

  // Writes the value for each of the `ends`. Any later ids belong to a document that goes on.
  void add(std::span<const uint32_t> ids, std::span<const int64_t> ends, uint64_t* values);

 private:
  const TokenLetters& tokens_;
  Letters text_;
  Remainder remainder_;
};

// Calls `more` with each document's ids, a few thousand at a time, and `end` with the index of each end.
void for_each_document(std::span<const uint32_t> ids, std::span<const int64_t> ends, auto more, auto end) {
  constexpr size_t kStep = 1 << 12;
  size_t at = 0;
  for (size_t index = 0; index <= ends.size(); ++index) {
    const size_t stop = index < ends.size() ? std::min<size_t>(ends[index], ids.size()) : ids.size();
    for (; at < stop; at = std::min(stop, at + kStep)) more(ids.subspan(at, std::min(stop - at, kStep)));
    if (index < ends.size()) end(index);
  }
}

}  // namespace bytemill
