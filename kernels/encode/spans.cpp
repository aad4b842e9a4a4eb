#include "encode/spans.hpp"

#include "tables/merge_table.hpp"

namespace bytemill {
namespace {

constexpr uint32_t kLongestGap = 7, kLongest = 255;
enum Step : uint32_t { kForward, kBack, kLengthen };

uint32_t locate(uint32_t id, uint32_t gap, uint32_t length) { return id | gap << 21 | length << 24; }

void append_steps(Step step, size_t bytes, Ids& located) {
  for (; bytes > 0; bytes -= std::min<size_t>(bytes, kLongest)) {
    located.push(locate(kNoToken, step, std::min<size_t>(bytes, kLongest)));
  }
}

void move(size_t from, size_t to, Ids& located) {
  to < from ? append_steps(kBack, from - to, located) : append_steps(kForward, to - from, located);
}

}  // namespace

void Trace::follow(const Text& piece, Model::Session& model) {
  ids.size = 0;
  ranges.clear();
  model.trace(piece.bytes, ids, ranges);
  for (Range& range : ranges) range = piece.origin(range.start, range.end);
}

void Locator::append(std::string_view segment, std::span<const uint32_t> ids, Ids& located) {
  // If the lengths add up, nothing was dropped or unknown, and the tokens lie end to end.
  size_t covered = 0;
  uint32_t* out = located.room(ids.size());
  for (const uint32_t id : ids) {
    covered += lengths_[id];
    *out++ = locate(id, 0, lengths_[id]);
  }
  if (covered == segment.size()) return located.set_end(out);

  size_t position = 0;
  walker_.pieces({.bytes = segment, .traced = true}, [&](const Text& piece) {
    trace_.follow(piece, model_);
    for (size_t index = 0; index < trace_.ids.size; ++index) {
      const auto [start, end] = trace_.ranges[index];
      const bool near = start - position <= kLongestGap;
      if (!near) move(position, start, located);
      const size_t length = std::min<size_t>(end - start, kLongest);
      located.push(locate(trace_.ids[index], near ? start - position : 0, length));
      append_steps(kLengthen, end - start - length, located);
      position = end;
    }
  });
  move(position, segment.size(), located);
}

void unpack_spans(Ids& ids, size_t first, uint32_t& position, Ids& spans) {
  uint32_t *kept = ids.data() + first, *span = spans.room(2 * (ids.size - first)), end = position;
  for (const uint32_t located : std::span(kept, ids.end())) {
    const uint32_t id = located & kNoToken, gap = located >> 21 & kLongestGap, length = located >> 24;
    if (id == kNoToken) [[unlikely]] {
      end += gap == kBack ? -length : length;
      if (gap == kLengthen) span[-1] = end;
      continue;
    }
    *kept++ = id;
    span[0] = end + gap;
    end += gap + length;
    span[1] = end;
    span += 2;
  }
  ids.set_end(kept);
  spans.set_end(span);
  position = end;
}

size_t count_characters(std::string_view text) {
  size_t count = 0;
  // A sum that fits a byte lets the compiler add 16 at once.
  for (size_t start = 0; start < text.size(); start += 240) {
    uint8_t sum = 0;
    for (const char byte : text.substr(start, 240)) sum += !is_continuation(byte);
    count += sum;
  }
  return count;
}

void count_in_characters(std::span<uint32_t> spans, std::string_view text, uint32_t first_byte,
                         uint32_t first_character, Ids& scratch) {
  if (count_characters(text) == text.size()) {
    if (first_byte == first_character) return;
    for (uint32_t& bound : spans) bound -= first_byte - first_character;
    return;
  }
  // For each byte, the number of the character that it belongs to.
  uint32_t *const numbers = scratch.room(text.size()), number = first_character - 1;
  for (size_t at = 0; at < text.size(); ++at) {
    number += !is_continuation(text[at]);
    numbers[at] = number;
  }
  for (size_t index = 0; index < spans.size(); index += 2) {
    spans[index] = numbers[spans[index] - first_byte];
    spans[index + 1] = numbers[spans[index + 1] - 1 - first_byte] + 1;
  }
}

}  // namespace bytemill
