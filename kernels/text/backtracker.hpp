// Matches the patterns that an automaton cannot express. compiler/backtracker.py writes the programs.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "base/memory.hpp"
#include "tables/code_table.hpp"
#include "text/text.hpp"

namespace bytemill {

struct Backtracker {
  enum Kind : uint32_t {
    kMatch,          // the end of the pattern, or of the body of a look-around or an atomic group
    kTake,           // a character of `set`
    kTakeBack,       // the one before, in a look-behind, which is matched from right to left
    kRun,            // from `least` to `other` characters of `set`, as many as can be
    kPossessiveRun,  // the same, but none is given back
    kFork,           // go on, and failing that go to `other`. Only a class in `set` can go on.
    kLook,           // the body at `other` must match
    kNegatedLook,    // it must not
    kAtomic,         // take the body's first match
    kSave,           // note the place in slot `least`
    kEndOfRound,     // go to `other` if the round that began at slot `least` was empty
    kBackReference,  // the text between slot `least` and the next
    kSearchStart,
  };
  struct Instruction {
    Kind kind;
    uint32_t next, other, set, least;
  };
  static constexpr uint32_t kUnbounded = UINT32_MAX;

  CodeTable<uint16_t> classes;
  uint32_t end_class;         // stands for the end of the text
  std::vector<uint8_t> sets;  // a bit for each class; a `set` is the offset of its first byte
  std::vector<Instruction> code;
  uint32_t start, slots;
  bool refers_back;
  uint64_t most_steps;  // that matching may fall behind by; see `Search::check_steps`
  std::string name;     // for the message then

  // The successive matches in one text. As in tiktoken and tokenizers, the search moves on by one character
  // after an empty match, and an empty match right after another match is dropped.
  class Search {
   public:
    Search(const Backtracker& program, std::string_view text);
    std::optional<Range> next();

   private:
    static constexpr size_t kNowhere = SIZE_MAX;

    // What to do when the way that is being tried fails.
    struct Choice {
      enum : uint32_t { kResume, kGiveBack, kRestore, kVisit } kind;
      uint32_t target;  // an instruction, or the slot to restore
      size_t at, floor;
    };
    using Tried = std::unordered_set<uint64_t>;

    size_t match(uint32_t first, size_t start, bool remembers);
    size_t look(uint32_t body, size_t at);
    void remember(const Choice& visit, bool matches);
    uint64_t way(uint32_t instruction, size_t at) const { return at * program_.code.size() + instruction; }
    size_t take_run(const Instruction& run, size_t at);
    void commit(size_t base);
    void check_steps();

    const Backtracker& program_;
    const std::string_view text_;
    Buffer<Choice> choices_;
    std::vector<size_t> slots_;
    size_t from_ = 0, start_ = 0, previous_end_ = kNowhere;
    uint64_t steps_ = 0, credit_;
    size_t credited_ = 0;  // the place up to which the text has earned its credit
    // Whether a look-around matches from a fork on, by `way`. It is there only once the search is slow.
    std::optional<std::unordered_map<uint64_t, bool>> outcomes_;
  };

  bool has(uint32_t set, uint32_t kind) const { return sets[set + kind / 8] >> kind % 8 & 1; }
  uint32_t class_of(Char c) const { return c.size == 1 ? classes.values[c.code] : classes[c.code]; }
};

}  // namespace bytemill
