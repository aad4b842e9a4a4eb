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

struct Bpe final : Model, BpeTables {
  explicit Bpe(BpeTables tables) : BpeTables(std::move(tables)) {
    for (const auto& [piece, id] : std::exchange(whole_pieces, {})) wholes.add(piece, id);
    for (uint32_t byte = 0; byte < 0xF5 && byte_level && !drops; ++byte) {
      refused[byte] = letters[0][byte] == kNoToken && byte != 0xC0 && byte != 0xC1;
      refuses_any |= refused[byte];
    }
  }

  std::unique_ptr<Session> session() const override;

  template <class Found>
  void each_symbol(std::string_view piece, Found found) const;
  size_t first_word_size(std::string_view piece) const;
  void trace(std::string_view piece, Words& words, Ids& ids, std::vector<Range>& ranges) const;

  bool refuses(std::string_view text) const {
    return refuses_any && std::ranges::any_of(text, [&](uint8_t byte) { return refused[byte]; });
  }

  WholePieces wholes;
  // The bytes of UTF-8 that the head start would drop, though the model may not.
  bool refused[256] = {}, refuses_any = false;
};

// Calls found(id, range). As in tokenizers, an unknown token waits for the next known letter, even past
// bytes.
template <class Found>
void Bpe::each_symbol(std::string_view piece, Found found) const {
  Range waiting{0, 0};
  const auto release = [&] {
    if (waiting.end) found(unknown, std::exchange(waiting, {}));
  };
  const bool affixed = letters.size() > 1;
  for (size_t at = 0; at < piece.size();) {
    const Char letter = byte_level ? Char{bytes_of(piece)[at], 1} : read_char(bytes_of(piece) + at);
    const Range range{at, at + letter.size};
    const bool first = at == 0, last = range.end == piece.size();
    at = range.end;
    if (at % (1 << 20) < letter.size) checkpoint();
    if (const uint32_t id = letters[affixed ? 2 * !first + last : 0][letter.code]; id != kNoToken) {
      release();
      found(id, range);
      continue;
    }
    std::string_view spelling = piece.substr(range.start, letter.size);
    std::string with_affixes;
    if (affixed)
      spelling = with_affixes.append(first ? "" : prefix).append(spelling).append(last ? suffix : "");
    const auto has_token = [&](uint8_t byte) { return fallback[byte] != kNoToken; };
    if (!fallback.empty() && std::ranges::all_of(spelling, has_token)) {
      for (const uint8_t byte : spelling) found(fallback[byte], range);
    } else if (unknown != kNoToken) {
      if (!fuse_unknown) release();
      waiting = {waiting.end ? waiting.start : range.start, range.end};
    } else if (!drops) {
      throw UnknownLetter(piece.substr(range.start, letter.size));
    }
  }
  release();
}

// Short words merge much faster, so a long piece is parted where no merge crosses: at the last such place
// that leaves a short word, or else at the first of all.
size_t Bpe::first_word_size(std::string_view piece) const {
  if (piece.size() <= Words::kShort || joins.empty()) return piece.size();
  const auto parts_at = [&](size_t at) {
    const uint8_t* p = bytes_of(piece) + at;
    return !is_continuation(*p) && !are_joined(joins.data(), p[-1], *p);
  };
  for (size_t at = Words::kShort; at > 0; --at) {
    if (parts_at(at)) return at;
  }
  size_t at = Words::kShort + 1;
  while (at < piece.size() && !parts_at(at)) ++at;
  return at;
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
  loops().merge(merges, words);
  words.collect(ids);
  for (size_t i = first; i < ranges.size(); ++i) {
    if (words.symbols[1 + i - first] != kNoToken) ranges[kept++] = ranges[i];
    ranges[kept - 1].end = std::max(ranges[kept - 1].end, ranges[i].end);
  }
  ranges.resize(kept);
  words.clear();
}

// A piece becomes one word, or several if it is long. They wait as text, and all merge together.
class BpeSession final : public Model::Session {
 public:
  explicit BpeSession(const Bpe& model) : model_(model) {}

  void add(std::string_view piece) override {
    if (const uint32_t whole = model_.wholes.find(piece); whole != kNoToken) [[unlikely]] {
      wholes_.push({uint32_t(ends_piece_.size), whole});
      return add_word({}, true);
    }
    do {
      const size_t size = model_.first_word_size(piece);
      add_word(piece.substr(0, size), size == piece.size());
      piece.remove_prefix(size);
    } while (!piece.empty());
  }

  // Most pieces are one word as they stand, and runs of those are copied together.
  void add_all(const Pieces& pieces) override {
    static_assert(Pieces::kSeparator == HeadStart::kSeparator);
    size_t done = 0, words = 0;
    const auto add_run = [&](size_t end) {
      text_.append(pieces.text.data() + done, end - done);
      ends_piece_.set_end(std::fill_n(ends_piece_.room(words), words, true));
      words = 0;
    };
    for (const Pieces::Piece& piece : pieces.list) {
      if (piece.size <= Words::kShort && model_.wholes.find(pieces[piece]) == kNoToken) {
        ++words;
        continue;
      }
      add_run(piece.start);
      add(pieces[piece]);
      done = piece.start + piece.size + 1;
    }
    add_run(pieces.text.size);
  }

  void finish(Ids& ids, Buffer<uint32_t>& counts) override {
    make_words();
    loops().merge(model_.merges, words_);
    // The word of a whole piece is empty, so its id takes the place of the kNoToken before it.
    for (const auto [word, id] : wholes_) {
      words_.symbols[words_.words[word].start] = id;
      words_.words[word].count = 1;
    }
    words_.collect(ids);
    uint32_t *count = counts.room(ends_piece_.size), sum = 0;
    for (size_t word = 0; word < ends_piece_.size; ++word) {
      sum += words_.words[word].count;
      *count = sum;
      count += ends_piece_[word];
      sum *= !ends_piece_[word];
    }
    counts.set_end(count);
    words_.clear();
    text_.size = ends_piece_.size = wholes_.size = 0;
  }

  void trace(std::string_view piece, Ids& ids, std::vector<Range>& ranges) override {
    model_.trace(piece, words_, ids, ranges);
  }

  size_t held() const override { return 2 * sizeof(uint32_t) * words_.symbols.capacity(); }

 private:
  struct Whole {
    uint32_t word, id;
  };

  void add_word(std::string_view word, bool ends_piece) {
    if (text_.size + word.size() >= INT32_MAX) throw LimitError("a single piece is over the limit of 2 GiB");
    text_.append(word.data(), word.size());
    text_.push(char(HeadStart::kSeparator));
    ends_piece_.push(ends_piece);
  }

  void make_words() {
    std::memset(text_.room(4), HeadStart::kSeparator, 4);  // The head start reads past the last word.
    std::string_view text(text_.data(), text_.size);
    if (model_.head_start.pairs.empty() || model_.refuses(text)) {
      while (!text.empty()) {
        const size_t size = text.find(char(HeadStart::kSeparator));
        model_.each_symbol(text.substr(0, size), [&](uint32_t id, Range) { words_.symbols.push(id); });
        words_.close(model_.merges);
        text.remove_prefix(size + 1);
      }
      return;
    }
    const std::span ends(ends_.room(ends_piece_.size + 1), ends_piece_.size + 1);
    model_.head_start.append(text, words_.symbols, ends);
    words_.close_all(model_.merges, ends.first(ends_piece_.size));
  }

  const Bpe& model_;
  Buffer<char> text_;        // the words, with a separator after each
  Buffer<bool> ends_piece_;  // for each word
  Buffer<Whole> wholes_;
  Buffer<uint32_t> ends_;
  Words words_;
};

std::unique_ptr<Model::Session> Bpe::session() const { return std::make_unique<BpeSession>(*this); }

}  // namespace

std::unique_ptr<Model> make_bpe(BpeTables tables) { return std::make_unique<Bpe>(std::move(tables)); }

}  // namespace bytemill
