#include "models/bpe.hpp"

#include "base/parallel.hpp"
#include "simd/loops.hpp"

namespace bytemill {

// Calls found(id, range). As in tokenizers, an unknown token waits for the next known unit, even past bytes.
template <class Found>
void Model::each_symbol(std::string_view piece, Found found) const {
  Range waiting{0, 0};
  const auto release = [&] {
    if (waiting.end) found(unknown, std::exchange(waiting, {}));
  };
  const bool affixed = units.size() > 1;
  for (size_t at = 0; at < piece.size();) {
    const Char unit = byte_level ? Char{bytes_of(piece)[at], 1} : read_char(bytes_of(piece) + at);
    const Range range{at, at + unit.size};
    const bool first = at == 0, last = (at = range.end) == piece.size();
    if (at % (1 << 20) < unit.size) checkpoint();
    if (const uint32_t id = units[affixed ? 2 * !first + last : 0][unit.code]; id != kNoToken) {
      release();
      found(id, range);
      continue;
    }
    std::string_view spelling = piece.substr(range.start, unit.size);
    std::string with_affixes;
    if (affixed)
      spelling = with_affixes.append(first ? "" : prefix).append(spelling).append(last ? suffix : "");
    const auto has_token = [&](uint8_t byte) { return fallback[byte] != kNoToken; };
    if (!fallback.empty() && std::ranges::all_of(spelling, has_token)) {
      for (const uint8_t byte : spelling) found(fallback[byte], range);
    } else if (unknown != kNoToken) {
      if (!fuse_unknown) release();
      waiting = {waiting.end ? waiting.start : range.start, range.end};
    }
  }
  release();
}

void Model::append_atoms(std::string_view piece, Ids& symbols) const {
  const uint8_t *start = bytes_of(piece), *end = start + piece.size();
  const uint32_t* byte_ids = units[0].values.data();
  uint32_t* out = symbols.room(piece.size());
  const auto put = [&](uint32_t id) { *out = id, out += id != kNoToken; };
  for (const uint8_t* p = start; p < end;) {
    if (*p < 0x80) {
      put(byte_ids[*p++]);
      continue;
    }
    const Char c = read_char(p);
    const uint8_t* next = p + c.size;
    const uint64_t atom = c.size < 4 ? atoms[c.code] : ~uint64_t{0};
    const bool safe = !(atom & (threats[p > start ? p[-1] : 512] | threats[next < end ? 256 + *next : 512]));
    if (safe) *out++ = atom & kNoToken, p = next;
    while (p < next) put(byte_ids[*p++]);
  }
  symbols.set_end(out);
}

void Model::append_symbols(std::string_view piece, Ids& symbols) const {
  if (!atoms.empty()) return append_atoms(piece, symbols);
  each_symbol(piece, [&](uint32_t id, Range) { symbols.push(id); });
}

// Up to a place that no merge crosses: the last that leaves a short word, or else the first of all.
size_t Model::first_word_size(std::string_view piece) const {
  if (piece.size() <= Words::kShort || joins.empty()) return piece.size();
  const auto parts_at = [&](size_t at) {
    const size_t pair = 256 * bytes_of(piece)[at - 1] + bytes_of(piece)[at];
    return !is_continuation(piece[at]) && !(joins[pair / 8] >> pair % 8 & 1);
  };
  for (size_t at = Words::kShort; at > 0; --at) {
    if (parts_at(at)) return at;
  }
  size_t at = Words::kShort + 1;
  while (at < piece.size() && !parts_at(at)) ++at;
  return at;
}

void Model::add(std::string_view piece, Words& words) const {
  if (const uint32_t whole = wholes.find(piece); whole != kNoToken) {
    words.symbols.push(whole);
    return words.close(merges);
  }
  for (size_t size; !piece.empty(); piece.remove_prefix(size)) {
    append_symbols(piece.substr(0, size = first_word_size(piece)), words.symbols);
    words.close(merges);
    if (words.words.size % 4096 == 0) checkpoint();
  }
}

void Model::trace(std::string_view piece, Words& words, Ids& ids, std::vector<Range>& ranges) const {
  if (const uint32_t whole = wholes.find(piece); whole != kNoToken) {
    ids.push(whole);
    return ranges.push_back({0, piece.size()});
  }
  words.clear();
  size_t kept = ranges.size();
  const size_t first = kept;
  each_symbol(piece, [&](uint32_t id, Range range) { words.symbols.push(id), ranges.push_back(range); });
  words.close(merges);
  loops().merge(merges, words);
  words.collect(ids);
  for (size_t i = first; i < ranges.size(); ++i) {
    if (words.symbols[1 + i - first] != kNoToken) ranges[kept++] = ranges[i];
    ranges[kept - 1].end = std::max(ranges[kept - 1].end, ranges[i].end);
  }
  ranges.resize(kept);
}

}  // namespace bytemill
