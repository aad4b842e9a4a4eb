// Valid text on its way through the pipeline, and where in its document each byte came from.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/utf8.hpp"
#include "tables/code_table.hpp"

namespace bytemill {

struct Range {
  size_t start, end;
};

struct Text {
  std::string_view bytes;
  // The bytes below this stem from the document's very first character. Metaspace's "first" asks for that.
  size_t head = 0;
  bool resumed = false;            // it goes on from a cut, so its start is not the start of a passage
  bool traced = false;             // rewrites keep `origins`
  const Range* origins = nullptr;  // one for each byte; without them, byte i is at base + i
  size_t base = 0;

  size_t size() const { return bytes.size(); }

  Text slice(size_t start, size_t end) const {
    return {{bytes.data() + start, end - start},
            head - std::min(head, start),
            resumed && start == 0,
            traced,
            origins ? origins + start : nullptr,
            base + start};
  }

  // The part of the document that the bytes from `start` to `end` stem from. There must be at least one.
  Range origin(size_t start, size_t end) const {
    if (!origins) return {base + start, base + end};
    return {std::min(origins[start].start, origins[end - 1].start),
            std::max(origins[start].end, origins[end - 1].end)};
  }

  Char char_at(size_t at) const { return read_char(bytes_of(bytes) + at); }

  size_t skip_spaces(const Traits& traits, size_t at) const {
    for (Char c; at < size() && traits[(c = char_at(at)).code] & kSpace;) at += c.size;
    return at;
  }

  size_t skip_spaces_back(const Traits& traits, size_t at, size_t floor) const {
    for (Char c; at > floor && traits[(c = peek_char_before(bytes, at)).code] & kSpace;) at -= c.size;
    return at;
  }
};

// The storage behind a rewritten text.
struct Draft {
  std::string bytes;
  std::vector<Range> origins;
};

// Rewrites a text from left to right. One that is never edited is never copied.
class Editor {
 public:
  Editor(const Text& text, Draft& draft) : text_(text), draft_(draft) {}

  // Keeps all up to `start`, and leaves out from there to `end`.
  void remove(size_t start, size_t end) {
    if (!edited_) {
      draft_.bytes.clear();
      draft_.origins.clear();
      edited_ = true;
    }
    if (text_.head > done_ && start > done_)
      head_ = draft_.bytes.size() + std::min(text_.head, start) - done_;
    draft_.bytes.append(text_.bytes, done_, start - done_);
    for (size_t i = done_; text_.traced && i < start; ++i) draft_.origins.push_back(text_.origin(i, i + 1));
    done_ = end;
  }

  // After a `remove`, adds `bytes`, which stem from the character at `source`.
  void insert(std::string_view bytes, size_t source) {
    if (draft_.bytes.size() + bytes.size() > text_.size() + kMostGrowth) {
      throw LimitError("normalizing makes a text longer by more than the limit of 1 GiB");
    }
    draft_.bytes.append(bytes);
    if (source < text_.head) head_ = draft_.bytes.size();
    if (text_.traced) {
      draft_.origins.resize(draft_.bytes.size(), text_.origin(source, source + text_.char_at(source).size));
    }
  }

  Text finish() {
    if (!edited_) return text_;
    remove(text_.size(), text_.size());
    return {draft_.bytes, head_, text_.resumed, text_.traced, text_.traced ? draft_.origins.data() : nullptr};
  }

 private:
  static constexpr size_t kMostGrowth = size_t{1} << 30;

  const Text& text_;
  Draft& draft_;
  bool edited_ = false;
  size_t done_ = 0, head_ = 0;
};

}  // namespace bytemill
