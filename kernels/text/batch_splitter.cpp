#include "text/batch_splitter.hpp"

#include <span>

namespace bytemill {

BatchSplitter::BatchSplitter(const Pipeline& pipeline) {
  if (!pipeline.cuts) return;  // Each segment is a piece already.
  for (const auto& step : pipeline.steps) {
    const Split* split = std::get_if<Split>(&step);
    const Automaton* automaton = split ? std::get_if<Automaton>(&split->matcher.kind) : nullptr;
    usable_ = automaton && split->joins <= 1 && split->drops <= 1 && automaton->width <= 256 &&
              automaton->steps.size() / automaton->width <= kBeforeText / 2;
    if (!usable_) return;
    stages_.emplace_back(*split);
  }
}

BatchSplitter::Stage::Stage(const Split& split)
    : split(split), automaton(std::get<Automaton>(split.matcher.kind)), next(automaton.width) {
  const uint32_t width = automaton.width, end_of_text = width - 1;
  std::copy_n(automaton.classes.values.data(), 128, classes.data());
  classes[Pieces::kSeparator] = end_of_text;

  const auto state_after = [&](uint32_t step) { return State(step / 2 / width * 2); };
  for (uint32_t kind = 0; kind < width; ++kind) {
    // Where this character leads if it starts a piece.
    State first = kind == end_of_text ? kBeforeText : state_after(automaton.steps[width + kind]);
    if (first == kMustGoBack && !split.drops) first = kInGap;
    const State new_piece = first == kMustGoBack ? kMustGoBack : first | 1;

    const auto set = [&](size_t from, State to) { next[kind][from] = next[kind][from | 1] = to; };
    set(kBeforeText, first);
    set(kInGap, first == kInGap ? kInGap : new_piece);
    for (size_t row = 1; row < automaton.steps.size() / width; ++row) {
      const uint32_t step = automaton.steps[row * width + kind];
      const bool goes_on = kind != end_of_text && step > 1, matched = step & 1;
      set(2 * row, goes_on ? state_after(step) : matched ? new_piece : kMustGoBack);
    }
  }
}

// Notes in `ends_` where pieces end, from `start` up to the first text that needs going back. Returns how
// many there are.
size_t BatchSplitter::find_ends(const Stage& stage, const Pieces& texts, size_t start) {
  const auto* const text = reinterpret_cast<const uint8_t*>(texts.text.data());
  const auto* const next = stage.next.data();
  const ByCode<const uint16_t*, const uint8_t*> classes{stage.automaton.classes.blocks.data(),
                                                        stage.automaton.classes.values.data()};
  const size_t size = texts.text.size;
  uint32_t* const ends = ends_.room(size);
  size_t count = 0, state = kBeforeText;
  for (size_t at = start; at < size;) {
    ends[count] = at;
    if (const uint8_t byte = text[at]; int8_t(byte) >= int8_t(Pieces::kSeparator)) {
      state = next[stage.classes[byte]][state];
      ++at;
    } else if (byte >> 4 == 0xE) {  // A block of the table is just the first two of three bytes.
      const size_t block = classes.blocks[(byte & 0xF) << 6 | (text[at + 1] & 0x3F)];
      state = next[classes.values[64 * block + (text[at + 2] & 0x3F)]][state];
      at += 3;
    } else {
      const Char c = read_char(text + at);
      state = next[classes[c.code]][state];
      at += c.size;
    }
    count += state & 1;
    if (state == kMustGoBack) [[unlikely]] {
      while (count > 0 && text[ends[count - 1]] != Pieces::kSeparator) --count;
      break;
    }
  }
  return count;
}

void BatchSplitter::apply(const Stage& stage, const Pieces& texts, Pieces& pieces) {
  pieces.restart(texts.text.size - texts.list.size);
  const char* const text = texts.text.data();
  for (const Pieces::Piece* whole = texts.list.begin(); whole < texts.list.end(); ++whole) {
    size_t start = whole->start;
    const size_t count = find_ends(stage, texts, start);
    for (const uint32_t end : std::span(ends_.data(), count)) {
      const bool last = text[end] == char(Pieces::kSeparator);
      pieces.add({text + start, end - start}, whole->origin);
      start = end + last;
      whole += last;
    }
    if (whole == texts.list.end()) return;
    stage.split.each(texts[*whole], [&](size_t first, size_t end) {
      pieces.add({text + start + first, end - first}, whole->origin);
    });
  }
}

void BatchSplitter::split(Pieces& pieces) {
  for (const Stage& stage : stages_) {
    apply(stage, pieces, spare_);
    std::swap(pieces, spare_);
  }
}

}  // namespace bytemill
