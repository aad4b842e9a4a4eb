#include "models/word_piece.hpp"

#include "base/parallel.hpp"
#include "models/direct.hpp"

namespace bytemill {
namespace {

class WordPiece final : public Model, WordPieceTables {
 public:
  explicit WordPiece(WordPieceTables tables)
      : WordPieceTables(std::move(tables)), continuing_(tokens.root()) {
    if (!tokens.extend(continuing_, prefix)) continuing_.followers = 0;
  }

  std::unique_ptr<Session> session() const override;

  void encode(std::string_view piece, TokenSink sink) const {
    const size_t before = sink.ids.size;
    if (!too_long(piece) && spell(piece, sink)) return;
    sink.take_back(sink.ids.size - before);
    sink.add(required_unknown(unknown), {0, piece.size()});
  }

 private:
  bool too_long(std::string_view piece) const {
    if (piece.size() <= longest_word) return false;
    size_t letters = 0;
    for (size_t at = 0; at < piece.size() && letters <= longest_word;
         at += tokens.letter_at(piece, at).size) {
      ++letters;
    }
    return letters > longest_word;
  }

  // Returns false at the first place where no token fits.
  bool spell(std::string_view piece, TokenSink sink) const {
    for (size_t start = 0, count = 0; start < piece.size();) {
      Trie::Prefix read = start == 0 ? tokens.root() : continuing_;
      uint32_t id = kNoToken;
      size_t end = start;
      for (size_t at = start; at < piece.size();) {
        const Char letter = tokens.letter_at(piece, at);
        if (!tokens.extend(read, letter.code)) break;
        at += letter.size;
        end = read.id != kNoToken ? at : end;
        id = read.id != kNoToken ? read.id : id;
      }
      if (id == kNoToken) return false;
      sink.add(id, {start, end});
      start = end;
      if (++count % 4096 == 0) checkpoint();
    }
    return true;
  }

  Trie::Prefix continuing_;
};

class WordPieceSession final : public DirectSession {
 public:
  explicit WordPieceSession(const WordPiece& model) : model_(model) {}

 private:
  void encode(std::string_view piece, TokenSink sink) override { model_.encode(piece, sink); }

  const WordPiece& model_;
};

std::unique_ptr<Model::Session> WordPiece::session() const {
  return std::make_unique<WordPieceSession>(*this);
}

}  // namespace

std::unique_ptr<Model> make_word_piece(WordPieceTables tables) {
  return std::make_unique<WordPiece>(std::move(tables));
}

}  // namespace bytemill
