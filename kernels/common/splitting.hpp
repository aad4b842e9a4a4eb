// From a short text to the matches of an automaton, and from matches to pieces.
//
// An automaton is anything with the `classes`, `steps` and `width` that text/matcher.hpp describes.
#pragma once

#include "common/characters.hpp"

namespace bytemill {

template <class Automaton>
[[gnu::always_inline]] inline uint32_t step_from(const Automaton& automaton, uint32_t row, Char c) {
  return automaton.steps[row + (c.size == 1 ? automaton.classes.values[c.code] : automaton.classes[c.code])];
}

// Calls found(start, end) for each match. A search may read again what the one before has read.
template <class Automaton, class Found>
[[gnu::always_inline]] inline void each_match(const Automaton& automaton, const uint8_t* text, size_t size,
                                              Found& found) {
  for (const uint8_t *start = text, *const stop = text + size; start < stop;) {
    const uint8_t *at = start, *end = start;
    uint32_t row = automaton.width;
    do {
      const Char c = read_char(at);
      const uint32_t step = step_from(automaton, row, c);
      end = step & 1 ? at : end;
      row = step >> 1;
      at += c.size;
    } while (row && at < stop);
    if (automaton.steps[row + automaton.width - 1] & 1) end = at;
    if (end > start) found(start - text, end - text);
    start = end > start ? end : start + read_char(start).size;
  }
}

// Calls found(start, end) for each piece of a text of `size` bytes, by the `joins` and `drops` of a `Split`.
// `matches` calls its argument with the start and end of each match.
template <class Split, class Matches, class Found>
[[gnu::always_inline]] inline void each_piece(const Split& split, size_t size, Matches matches,
                                              Found& found) {
  size_t start = 0, done = 0;
  int previous = -1;
  const auto close = [&] {
    if (start < done && !(split.drops >> previous & 1)) found(start, done);
    start = done;
  };
  const auto extend = [&](size_t end, int kind) {
    if (previous >= 0 && !(split.joins >> (2 * previous + kind) & 1)) close();
    previous = kind;
    done = end;
  };
  matches([&](size_t match_start, size_t match_end) {
    if (match_start > done) extend(match_start, 0);
    extend(match_end, 1);
  });
  if (done < size) extend(size, 0);
  close();
}

}  // namespace bytemill
