#include "chunk/breaks.hpp"

#include <algorithm>

namespace bytemill {

size_t Breaks::after(size_t at, size_t characters) const {
  for (; characters > 0 && at < text_.size(); --characters) at += read_char(bytes_of(text_) + at).size;
  return characters > 0 ? text_.size() + 1 : at;
}

size_t Breaks::before(size_t at, size_t characters) const {
  for (; characters > 0 && at > 0; --characters) at = character_start(at - 1);
  return at;
}

size_t Breaks::character_start(size_t byte) const {
  if (byte >= text_.size()) return text_.size();
  while (is_continuation(text_[byte])) --byte;
  return byte;
}

size_t Breaks::first(uint16_t roles, size_t start, size_t end) const {
  for (size_t at = start; at < std::min(end, text_.size()); ++at) {
    if (has(roles, at)) return at;
  }
  return kNone;
}

size_t Breaks::last(uint16_t roles, size_t start, size_t end) const {
  for (size_t at = std::min(end, text_.size()); at > start;) {
    if (has(roles, --at)) return at;
  }
  return kNone;
}

size_t Breaks::skip(uint16_t roles, size_t at) const {
  while (at < text_.size() && has(roles, at)) at = after(at);
  return at;
}

size_t Breaks::best(size_t start, size_t end) const {
  size_t at = last_paragraph_or_line(start, end);
  if (at == kNone) at = last_sentence(start, end);
  return at == kNone ? last(kWordEnd, start, end) : at;
}

size_t Breaks::last_paragraph_or_line(size_t start, size_t end) const {
  size_t line = kNone;
  for (size_t at = end; (at = last(kLineEnd | kParagraphEnd, start, at)) != kNone;) {
    if (has(kParagraphEnd, at)) return at;
    if (text_.substr(at).starts_with("\r\n")) continue;
    const size_t next = skip(kIndent, after(at));
    if (next < end && has(kLineEnd, next)) return at;
    if (line == kNone) line = at;
  }
  return line;
}

size_t Breaks::last_sentence(size_t start, size_t end) const {
  for (size_t at = end; (at = last(kStopBeforeSpace | kFullStop, start, at)) != kNone;) {
    size_t closed = after(at);
    while (closed < end && has(kCloser, closed)) closed = after(closed);
    if (!has(kStopBeforeSpace, at) || (closed < end && has(kWordEnd, closed))) return closed;
  }
  return kNone;
}

size_t Breaks::end_before(size_t floor, size_t at) const {
  at = grapheme_start(floor, at);
  size_t end = at;
  while (end > floor && has(kWhiteSpace, before(end))) end = before(end);
  // A few signs, such as U+0600, make one grapheme with the space after them.
  return end < at && !parts_graphemes(floor, end) ? after(end) : end;
}

size_t Breaks::grapheme_start(size_t floor, size_t at) const {
  while (!parts_graphemes(floor, at)) at = before(at);
  return at;
}

size_t Breaks::grapheme_end(size_t start) const {
  size_t at = after(start);
  while (!parts_graphemes(start, at)) at = after(at);
  return at;
}

bool Breaks::parts_graphemes(size_t floor, size_t at) const {
  if (at <= floor || at >= text_.size()) return true;
  if (!tables_.graphemes.is_boundary(text_.substr(floor), at - floor)) return false;
  if (!has(kHalfOfFlag, at)) return true;
  bool paired = true;
  for (; at > floor && has(kHalfOfFlag, before(at)); at = before(at)) paired = !paired;
  return paired;
}

}  // namespace bytemill
