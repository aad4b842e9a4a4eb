#include "models/word_level.hpp"

#include "models/direct.hpp"

namespace bytemill {
namespace {

struct WordLevel final : Model {
  WordLevel(Trie tokens, uint32_t unknown) : tokens(std::move(tokens)), unknown(unknown) {}
  std::unique_ptr<Session> session() const override;

  Trie tokens;
  uint32_t unknown;
};

class WordLevelSession final : public DirectSession {
 public:
  explicit WordLevelSession(const WordLevel& model) : model_(model) {}

 private:
  void encode(std::string_view piece, TokenSink sink) override {
    const uint32_t id = model_.tokens.id_of(piece);
    sink.add(id != kNoToken ? id : required_unknown(model_.unknown), {0, piece.size()});
  }

  const WordLevel& model_;
};

std::unique_ptr<Model::Session> WordLevel::session() const {
  return std::make_unique<WordLevelSession>(*this);
}

}  // namespace

std::unique_ptr<Model> make_word_level(Trie tokens, uint32_t unknown) {
  return std::make_unique<WordLevel>(std::move(tokens), unknown);
}

}  // namespace bytemill
