#include "text/rewrite.hpp"

namespace bytemill {
namespace {

struct Expanded {
  uint32_t code, mark;
  int32_t replaces;  // how many of the old characters; as in tokenizers, codes take those in their new order
};

void expand(const CharMap& map, const Text& text, Range run, std::vector<Expanded>& codes) {
  codes.clear();
  for (size_t at = run.start; at < run.end;) {
    const Char c = text.char_at(at);
    const CharMap::Entry entry = map.entries[c.code];
    if (entry.size == 0) codes.push_back({c.code, entry.mark, 1});
    for (uint32_t i = 0; i < entry.size; ++i) {
      const uint32_t code = map.expansions[entry.offset + i];
      codes.push_back({code, map.entries[code].mark, i == 0});
    }
    at += c.size;
  }
}

void sort_marks(std::vector<Expanded>& codes) {
  for (auto first = codes.begin(); first != codes.end();) {
    const auto last = std::find_if(first, codes.end(), [](const Expanded& each) { return each.mark == 0; });
    if (last - first > 1) std::ranges::stable_sort(first, last, {}, &Expanded::mark);
    first = last + (last != codes.end());
  }
}

void compose(const CharMap& map, std::vector<Expanded>& codes) {
  size_t kept = 0;
  Expanded* starter = nullptr;
  for (const Expanded each : codes) {
    if (starter && (starter == &codes[kept - 1] || codes[kept - 1].mark < each.mark)) {
      const uint64_t pair = uint64_t{starter->code} << 21 | each.code;
      const auto found = std::ranges::lower_bound(map.compositions, pair << 21);
      if (found != map.compositions.end() && *found >> 21 == pair) {
        starter->code = *found & 0x1FFFFF;
        starter->replaces += each.replaces;
        continue;
      }
    }
    if (each.mark == 0) starter = &codes[kept];
    codes[kept++] = each;
  }
  codes.resize(kept);
}

// Moves `at` past marks and unstable characters, and says whether they may need any change.
bool skip_run(const CharMap& map, const Text& text, size_t& at) {
  bool doubtful = false;
  for (uint32_t previous = 0; at < text.size();) {
    const Char c = text.char_at(at);
    const CharMap::Entry entry = map.entries[c.code];
    if (!entry.unstable && !entry.mark) break;
    doubtful |= entry.unstable || entry.mark < previous;
    previous = entry.mark;
    at += c.size;
  }
  return doubtful;
}

Text apply_one(const CharMap& map, const Text& text, const Traits&, Draft& draft) {
  Editor editor(text, draft);
  Matches triggers(map.triggers, text.bytes);
  std::vector<Expanded> codes;
  std::string spelling;
  for (size_t at = 0, runs = 0; (at = triggers.next(at)) < text.size();) {
    Range run{at, at};
    const bool doubtful = skip_run(map, text, run.end);
    at = std::max(at + 1, run.end);
    if (!doubtful) continue;
    if (++runs % 4096 == 0) checkpoint();
    if (!map.compositions.empty() && run.start > 0) run.start -= peek_char_before(text.bytes, run.start).size;
    expand(map, text, run, codes);
    sort_marks(codes);
    if (!map.compositions.empty()) compose(map, codes);

    spelling.clear();
    for (const Expanded& each : codes) append_char(spelling, each.code);
    if (spelling == text.slice(run.start, run.end).bytes) continue;
    editor.remove(run.start, run.end);
    size_t done = 0, latest = run.start, next = run.start;
    for (const Expanded& each : codes) {
      const size_t size = read_char(bytes_of(spelling) + done).size;
      editor.insert({&spelling[done], size}, each.replaces ? next : latest);
      done += size;
      for (int32_t i = 0; i < each.replaces; ++i) next += text.char_at(latest = next).size;
    }
  }
  return editor.finish();
}

Text apply_one(const Prepend& prepend, const Text& text, const Traits&, Draft& draft) {
  if (text.resumed || (prepend.only_at_start && text.head == 0)) return text;
  if (prepend.unless_present && text.bytes.starts_with(prepend.text)) return text;
  Editor editor(text, draft);
  editor.remove(0, 0);
  editor.insert(prepend.text, 0);
  return editor.finish();
}

Text apply_one(const Replace& replace, const Text& text, const Traits&, Draft& draft) {
  Editor editor(text, draft);
  replace.matcher.each(text.bytes, [&](size_t start, size_t end) {
    editor.remove(start, end);
    editor.insert(replace.content, end ? end - peek_char_before(text.bytes, end).size : 0);
  });
  return editor.finish();
}

Text apply_one(const Strip& strip, const Text& text, const Traits& traits, Draft&) {
  const size_t start = strip.left && !text.resumed ? text.skip_spaces(traits, 0) : 0;
  return text.slice(start, strip.right ? text.skip_spaces_back(traits, text.size(), start) : text.size());
}

Text apply_one(const Trim& trim, const Text& whole, const Traits&, Draft& draft) {
  const size_t size = trim.character.size();
  size_t start = 0, end = whole.size();
  while (trim.left && !whole.resumed && whole.bytes.substr(start).starts_with(trim.character)) start += size;
  while (trim.right && end > start && whole.bytes.substr(0, end).ends_with(trim.character)) end -= size;
  const Text text = whole.slice(start, end);
  if (!trim.runs) return text;
  Editor editor(text, draft);
  Matches runs(*trim.runs, text.bytes);
  for (size_t at = 0; (at = runs.next(at)) < text.size();) {
    const size_t first = at;
    at = std::min(text.size(), text.bytes.find_first_not_of(trim.character[0], at));
    editor.remove(first, at - 1);
  }
  return editor.finish();
}

Text apply_one(const Charsmap& map, const Text& text, const Traits&, Draft& draft) {
  return apply_charsmap(map, text, draft);
}

// Each of the rewrites returns its input, or else all of its draft.
Text apply_in_turn(const std::vector<Rewrite>& rewrites, Text text, const Traits& traits, Draft& draft) {
  Draft spare;
  for (const Rewrite& rewrite : rewrites) {
    text = apply(rewrite, text, traits, spare);
    if (text.bytes.data() != spare.bytes.data()) continue;
    std::swap(draft, spare);
    text.bytes = draft.bytes;  // A short string moves with its owner.
  }
  return text;
}

Text apply_one(const Translation& translation, const Text& text, const Traits& traits, Draft& draft) {
  Editor editor(text, draft);
  for (size_t next = 0, changes = 0; next < text.size();) {
    const size_t at = next;
    const Char c = text.char_at(at);
    const auto entry = c.size == 1 ? translation.entries.values[c.code] : translation.entries[c.code];
    next += c.size;
    if (std::bit_cast<uint32_t>(entry) == 0) continue;
    if (entry.reordered) return apply_in_turn(translation.step_by_step, text, traits, draft);
    if (++changes % 4096 == 0) checkpoint();
    editor.remove(at, next);
    if (entry.padded) editor.insert(" ", at);
    editor.insert(entry.replaced ? std::string_view(translation.spellings).substr(entry.offset, entry.size)
                                 : text.bytes.substr(at, c.size),
                  at);
    if (entry.padded) editor.insert(" ", at);
  }
  return editor.finish();
}

}  // namespace

Text apply(const Rewrite& rewrite, const Text& text, const Traits& traits, Draft& draft) {
  if (text.size() == 0) return text;
  return std::visit([&](const auto& kind) { return apply_one(kind, text, traits, draft); }, rewrite);
}

}  // namespace bytemill
