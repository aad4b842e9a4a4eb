#include "models/bpe.hpp"

#include <bitset>
#include <unordered_map>

#include "base/parallel.hpp"
#include "simd/loops.hpp"
#include "tables/words.hpp"

namespace bytemill {
namespace {

// Few pieces are among them, so a bit for a sketch of each spares most of the look-ups.
class WholePieces {
 public:
  void add(std::string_view piece, uint32_t id) {
    ids_.emplace(piece, id);
    filter_.set(sketch(piece));
  }

  uint32_t find(std::string_view piece) const {
    if (ids_.empty() || !filter_[sketch(piece)]) return kNoToken;
    const auto found = ids_.find(piece);
    return found == ids_.end() ? kNoToken : found->second;
  }

 private:
  static uint16_t sketch(std::string_view piece) {
    const uint8_t* p = bytes_of(piece);
    const size_t size = piece.size();
    return uint32_t(size << 24 | p[0] << 16 | p[size / 2] << 8 | p[size - 1]) * 0x9E3779B1 >> 16;
  }

  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };
  std::bitset<1 << 16> filter_;
  std::unordered_map<std::string, uint32_t, Hash, std::equal_to<>> ids_;
};

class Bpe final : public Model, BpeTables {
 public:
  explicit Bpe(BpeTables tables) : BpeTables(std::move(tables)) {
    for (const auto& [piece, id] : std::exchange(whole_pieces, {})) wholes.add(piece, id);
  }

  std::unique_ptr<Session> session() const override;

  // Adds one or more words, which merge to the ids of a piece.
  void add(std::string_view piece, Words& words) const;
  void merge(Words& words) const { loops().merge(merges, words); }
  void trace(std::string_view piece, Words& words, Ids& ids, std::vector<Range>& ranges) const;

 private:
  template <class Found>
  void each_symbol(std::string_view piece, Found found) const;
  void append_characters(std::string_view piece, Ids& symbols) const;
  void append_symbols(std::string_view piece, Ids& symbols) const;
  size_t first_word_size(std::string_view piece) const;

  WholePieces wholes;
};

// Calls found(id, range). As in tokenizers, an unknown token waits for the next known unit, even past bytes.
template <class Found>
void Bpe::each_symbol(std::string_view piece, Found found) const {
  Range waiting{0, 0};
  const auto release = [&] {
    if (waiting.end) found(unknown, std::exchange(waiting, {}));
  };
  const bool affixed = units.size() > 1;
  for (size_t at = 0; at < piece.size();) {
    const Char unit = byte_level ? Char{bytes_of(piece)[at], 1} : read_char(bytes_of(piece) + at);
    const Range range{at, at + unit.size};
    const bool first = at == 0, last = range.end == piece.size();
    at = range.end;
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

void Bpe::append_characters(std::string_view piece, Ids& symbols) const {
  const uint8_t *start = bytes_of(piece), *end = start + piece.size();
  const uint32_t* byte_ids = units[0].values.data();
  uint32_t* out = symbols.room(piece.size());
  const auto put = [&](uint32_t id) {
    *out = id;
    out += id != kNoToken;
  };
  for (const uint8_t* p = start; p < end;) {
    if (*p < 0x80) {
      put(byte_ids[*p++]);
      continue;
    }
    const Char c = read_char(p);
    const uint8_t* next = p + c.size;
    const uint64_t entry = c.size < 4 ? characters[c.code] : ~uint64_t{0};
    const uint64_t before = neighbour_kinds[p > start ? p[-1] : 512];
    const uint64_t after = neighbour_kinds[next < end ? 256 + *next : 512];
    if (!(entry & (before | after))) {
      *out++ = entry & kNoToken;
      p = next;
    }
    while (p < next) put(byte_ids[*p++]);
  }
  symbols.set_end(out);
}

void Bpe::append_symbols(std::string_view piece, Ids& symbols) const {
  if (!characters.empty()) return append_characters(piece, symbols);
  each_symbol(piece, [&](uint32_t id, Range) { symbols.push(id); });
}

// Short words merge much faster, so a long piece is parted where no merge crosses: at the last such place
// that leaves a short word, or else at the first of all.
size_t Bpe::first_word_size(std::string_view piece) const {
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

void Bpe::add(std::string_view piece, Words& words) const {
  if (const uint32_t whole = wholes.find(piece); whole != kNoToken) {
    words.symbols.push(whole);
    return words.close(merges);
  }
  while (!piece.empty()) {
    const size_t size = first_word_size(piece);
    append_symbols(piece.substr(0, size), words.symbols);
    piece.remove_prefix(size);
    words.close(merges);
    if (words.words.size % 4096 == 0) checkpoint();
  }
}

void Bpe::trace(std::string_view piece, Words& words, Ids& ids, std::vector<Range>& ranges) const {
  if (const uint32_t whole = wholes.find(piece); whole != kNoToken) {
    ids.push(whole);
    return ranges.push_back({0, piece.size()});
  }
  size_t kept = ranges.size();
  const size_t first = kept;
  each_symbol(piece, [&](uint32_t id, Range range) {
    words.symbols.push(id);
    ranges.push_back(range);
  });
  words.close(merges);
  merge(words);
  words.collect(ids);
  for (size_t i = first; i < ranges.size(); ++i) {
    if (words.symbols[1 + i - first] != kNoToken) ranges[kept++] = ranges[i];
    ranges[kept - 1].end = std::max(ranges[kept - 1].end, ranges[i].end);
  }
  ranges.resize(kept);
  words.clear();
}

class BpeSession final : public Model::Session {
 public:
  explicit BpeSession(const Bpe& model) : model_(model) {}

  void add(std::string_view piece) override {
    model_.add(piece, words_);
    piece_ends_.push(words_.words.size);
  }

  void finish(Ids& ids, Buffer<uint32_t>& counts) override {
    model_.merge(words_);
    words_.collect(ids);
    size_t word = 0;
    for (const uint32_t end : piece_ends_) {
      uint32_t count = 0;
      while (word < end) count += words_.words[word++].count;
      counts.push(count);
    }
    words_.clear();
    piece_ends_.size = 0;
  }

  void trace(std::string_view piece, Ids& ids, std::vector<Range>& ranges) override {
    model_.trace(piece, words_, ids, ranges);
  }

  size_t held() const override { return 2 * sizeof(uint32_t) * words_.symbols.capacity(); }

 private:
  const Bpe& model_;
  Words words_;
  Buffer<uint32_t> piece_ends_;  // in words
};

std::unique_ptr<Model::Session> Bpe::session() const { return std::make_unique<BpeSession>(*this); }

}  // namespace

std::unique_ptr<Model> make_bpe(BpeTables tables) { return std::make_unique<Bpe>(std::move(tables)); }

}  // namespace bytemill
