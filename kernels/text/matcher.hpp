// The successive matches of a pattern in valid text.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <variant>

#include "base/parallel.hpp"
#include "base/utf8.hpp"
#include "common/splitting.hpp"
#include "tables/code_table.hpp"
#include "text/backtracker.hpp"

namespace bytemill {

// A row of `steps` is a state, and has a column for each class and a last for the end of the text. A step is
// twice the offset of the next row, plus one if a match ends before this character. Row 0 is dead, and row 1
// is the start. No match is empty.
struct Automaton {
  CodeTable<uint8_t> classes;
  std::vector<uint32_t> steps;
  uint32_t width;

  template <class Found>
  void each(std::string_view text, Found found) const {
    if (text.size() > kShort) return each_in_long(text, found);
    each_match(*this, bytes_of(text), text.size(), found);
  }

 private:
  // Most texts are segments, and so short that it does not matter if searches read them again and again.
  static constexpr size_t kShort = 128;

  template <class Found>
  [[gnu::noinline]] void each_in_long(std::string_view text, Found found) const {
    DeadEnds dead_ends;
    for (size_t start = 0, due = kBytesPerCheckpoint; start < text.size();) {
      const size_t end =
          start < dead_ends.end ? match<true>(text, start, dead_ends) : match<false>(text, start, dead_ends);
      if (end > start) found(start, end);
      start = end > start ? end : start + read_char(bytes_of(text) + start).size;
      if (start <= due) continue;
      checkpoint();
      due = start + kBytesPerCheckpoint;
    }
  }

  static constexpr size_t kBytesPerCheckpoint = 1 << 16, kStride = 32;

  // A search may read far past its match, and the next would read it all again. After such a search, those
  // that follow note their state every kStride bytes, and stop where an earlier one got nowhere.
  struct DeadEnds {
    size_t end = 0;
    std::set<std::pair<size_t, uint32_t>> known;
    std::vector<std::pair<size_t, uint32_t>> trail;
  };

  // The end of the match at `start`, or `start` if there is none.
  template <bool kNoteDeadEnds>
  size_t match(std::string_view text, size_t start, DeadEnds& dead_ends) const {
    const uint8_t* p = bytes_of(text);
    size_t at = start, end = start;
    uint32_t row = width;
    while (row) {
      if (at == text.size()) {
        if (steps[row + width - 1] & 1) end = at;
        break;
      }
      if (at != start) checkpoint();
      for (const size_t stop = std::min(text.size(), at + kBytesPerCheckpoint); at < stop && row;) {
        const Char c = read_char(p + at);
        const uint32_t step = step_from(*this, row, c);
        end = step & 1 ? at : end;
        row = step >> 1;
        at += c.size;
        if (kNoteDeadEnds && at % kStride < c.size) {
          dead_ends.trail.emplace_back(at, row);
          if (dead_ends.known.contains({at, row})) row = 0;
        }
      }
    }
    if (at - end > kStride) dead_ends.end = std::max(dead_ends.end, at);
    if constexpr (kNoteDeadEnds) {
      dead_ends.known.erase(dead_ends.known.begin(), dead_ends.known.lower_bound({end, 0}));
      for (const auto& visit : dead_ends.trail) {
        if (visit.first > end) dead_ends.known.insert(visit);
      }
      dead_ends.trail.clear();
    }
    return end;
  }
};

// Gives the start and end of every match, one after another.
using Finder = std::function<std::vector<int64_t>(std::string_view)>;

struct Matcher {
  std::variant<std::string, Automaton, Backtracker, Finder> kind;  // a string is not empty

  template <class Found>
  void each(std::string_view text, Found found) const {
    if (const auto* automaton = std::get_if<Automaton>(&kind)) return automaton->each(text, found);
    if (const auto* literal = std::get_if<std::string>(&kind)) {
      for (size_t at = 0; (at = text.find(*literal, at)) != text.npos; at += literal->size()) {
        found(at, at + literal->size());
      }
      return;
    }
    if (const auto* backtracker = std::get_if<Backtracker>(&kind)) {
      Backtracker::Search search(*backtracker, text);
      while (const std::optional<Range> match = search.next()) found(match->start, match->end);
      return;
    }
    const std::vector<int64_t> bounds = std::get<Finder>(kind)(text);
    for (size_t i = 0; i < bounds.size(); i += 2) found(size_t(bounds[i]), size_t(bounds[i + 1]));
  }
};

// Parts a text into matches and the gaps between them, and makes pieces of those.
struct Split {
  Matcher matcher;
  uint8_t joins;  // bit 2 * left + right: such neighbours are one piece, where a match is 1 and a gap 0
  uint8_t drops;  // bit 1: matches are left out; bit 0: gaps are

  template <class Found>
  void each(std::string_view text, Found found) const {
    each_piece(*this, text.size(), [&](auto on_match) { matcher.each(text, on_match); }, found);
  }
};

}  // namespace bytemill
