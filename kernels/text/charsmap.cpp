#include "text/charsmap.hpp"

#include <array>
#include <bit>

#include "base/parallel.hpp"

namespace bytemill {
namespace {

struct Match {
  size_t end = 0;  // 0 for no match
  std::string_view replacement = {};
};

class Search {
 public:
  Search(const Charsmap& map, const Text& text) : map_(map), text_(text) {}

  // Calls found(start, Match) from left to right. A key's first or second character alerts.
  template <class Found>
  void each(Found found) const {
    size_t settled = 0, tries = 0;
    for (size_t alert; (alert = next_alert(settled)) < text_.size();) {
      if (++tries % 4096 == 0) checkpoint();
      size_t start = alert > settled ? alert - peek_char_before(text_.bytes, alert).size : alert;
      Match match = match_at(start);
      if (!match.end && start < alert) {
        start = alert;
        match = match_at(start);
      }
      if (match.end) found(start, match);
      settled = match.end ? match.end : alert + text_.char_at(alert).size;
    }
  }

  Match match_at(size_t start) const {
    if (map_.has_kept) {
      const size_t end = walk(Charsmap::kKept, start, text_.size(), true).end;
      if (end) return {end, text_.bytes.substr(start, end - start)};
    }
    const Char first = text_.char_at(start);
    const uint32_t state = map_.entries[first.code].state;
    const size_t next = start + first.size;
    if (state == 0) return {};
    if (!map_.graphemes) return walk(state, next, text_.size(), true);
    const size_t end = short_grapheme_end(start, next);
    const Match match = walk(state, next, end, false);
    return match.end ? Match{end, match.replacement} : Match{};
  }

 private:
  size_t next_alert(size_t at) const {
    while (at < text_.size()) {
      const Char c = text_.char_at(at);
      if ((c.size == 1 ? map_.entries.values[c.code] : map_.entries[c.code]).alerts) break;
      at = c.size == 1 && map_.passes_ascii ? skip_printable(at + 1) : at + c.size;
    }
    return at;
  }

  // Passes over the characters from the space to the tilde, 16 at a time.
  size_t skip_printable(size_t at) const {
    for (; at + 16 <= text_.size(); at += 16) {
      const auto others = load<Bytes16>(&text_.bytes[at]) - ' ' > '~' - ' ';
      const auto [low, high] = std::bit_cast<std::array<uint64_t, 2>>(others);
      if (low | high) return at + (low ? std::countr_zero(low) : 64 + std::countr_zero(high)) / 8;
    }
    return at;
  }

  // The end of the grapheme at `start`. It is `next` unless one starts there and has under six bytes.
  size_t short_grapheme_end(size_t start, size_t next) const {
    size_t end = next;
    while (end - start < 6 && !map_.graphemes->is_boundary(text_.bytes, end)) end += text_.char_at(end).size;
    return end > next && end - start < 6 && map_.graphemes->is_boundary(text_.bytes, start) ? end : next;
  }

  // The longest or the shortest key that goes on from `state` at `at`, and ends by `limit`.
  Match walk(uint32_t state, size_t at, size_t limit, bool longest) const {
    Match match;
    while (state != 0) {
      if (const auto [offset, size] = map_.replacements[state]; offset != Charsmap::kNoRule) {
        match = {at, std::string_view(map_.spellings).substr(offset, size)};
        if (!longest) break;
      }
      if (at == limit) break;
      const Char c = text_.char_at(at);
      state = follow(state, c.code);
      at += c.size;
    }
    return match;
  }

  uint32_t follow(uint32_t state, uint32_t code) const {
    if (!map_.has_kept && !map_.entries[code].continues) return 0;
    const uint64_t wanted = uint64_t{state} << 21 | code;
    const auto edge = std::ranges::lower_bound(map_.edges, wanted << 21);
    return edge != map_.edges.end() && *edge >> 21 == wanted ? *edge & 0x1FFFFF : 0;
  }

  const Charsmap& map_;
  const Text& text_;
};

size_t count_characters(std::string_view text) {
  return text.size() - std::ranges::count_if(text, is_continuation);
}

// Where tokenizers says that each new character comes from. It notes how many old characters each new one
// uses up, and has the new one before a deletion use up what is deleted. At the start of a text there is
// none, so after a deletion there, every offset is too low. That is kept, since Metaspace's "first" depends
// on it.
class Alignment {
 public:
  explicit Alignment(const Text& text) : text_(text) {}

  // Notes the next stretch of the text, and what it becomes.
  void add(std::string_view old_text, std::string_view new_text) {
    if (!wanted()) return;
    const size_t old_count = count_characters(old_text), new_count = count_characters(new_text);
    const size_t paired = std::min(old_count, new_count);
    uses_.insert(uses_.end(), paired, 1);
    uses_.insert(uses_.end(), new_count - paired, 0);
    if (!uses_.empty()) uses_.back() += old_count - paired;
    paired_ += paired;
  }

  Text finish(Draft& draft) const {
    draft.origins.clear();
    size_t head = 0, at = 0, source = 0, next = 0;
    for (const uint32_t uses : uses_) {
      if (uses > 0) source = next;
      at += read_char(bytes_of(draft.bytes) + at).size;
      if (source < text_.head) head = at;
      if (text_.traced) draft.origins.resize(at, text_.origin(source, source + text_.char_at(source).size));
      for (uint32_t i = 0; i < uses; ++i) next += text_.char_at(next).size;
    }
    return {draft.bytes, head, text_.resumed, text_.traced, text_.traced ? draft.origins.data() : nullptr};
  }

 private:
  // Without tracing, only the characters that may stem from the head matter.
  bool wanted() const { return text_.traced || (text_.head > 0 && paired_ <= text_.head); }

  const Text& text_;
  std::vector<uint32_t> uses_;
  size_t paired_ = 0;
};

Text as_in_tokenizers(const Charsmap& map, const Text& text, Draft& draft) {
  const Text untraced{text.bytes};
  Editor editor(untraced, draft);
  Alignment alignment(text);
  size_t done = 0;
  const auto keep_until = [&](size_t end) {
    const std::string_view kept = text.bytes.substr(done, end - done);
    alignment.add(kept, kept);
  };
  Search(map, text).each([&](size_t start, const Match& match) {
    editor.remove(start, match.end);
    editor.insert(match.replacement, start);
    keep_until(start);
    alignment.add(text.bytes.substr(start, match.end - start), match.replacement);
    done = match.end;
  });
  if (done == 0) return text;
  keep_until(text.size());
  editor.finish();
  return alignment.finish(draft);
}

Text as_in_sentencepiece(const Charsmap& map, const Text& text, Draft& draft) {
  Editor editor(text, draft);
  if (!map.prefix.empty() && !text.resumed) {
    editor.remove(0, 0);
    editor.insert(map.prefix, 0);
  }
  Search(map, text).each([&](size_t start, const Match& match) {
    if (match.replacement == text.bytes.substr(start, match.end - start)) return;
    editor.remove(start, match.end);
    editor.insert(match.replacement, start);
    if (!text.traced) return;
    std::fill(draft.origins.end() - match.replacement.size(), draft.origins.end(),
              text.origin(start, match.end));
  });
  return editor.finish();
}

}  // namespace

bool shifts_offsets(const Charsmap& map, const Text& text) {
  if (!map.graphemes || text.size() == 0) return false;
  const Match match = Search(map, text).match_at(0);
  return match.end && match.replacement.empty();
}

Text apply_charsmap(const Charsmap& map, const Text& text, Draft& draft) {
  return map.graphemes ? as_in_tokenizers(map, text, draft) : as_in_sentencepiece(map, text, draft);
}

}  // namespace bytemill
