#include "models/unigram.hpp"

#include "models/unigram_batch.hpp"
#include "models/unigram_search.hpp"

namespace bytemill {
namespace {

class Unigram final : public Model, public UnigramTables {
 public:
  explicit Unigram(UnigramTables tables) : UnigramTables(std::move(tables)) {}
  std::unique_ptr<Session> session() const override;
};

// Leaves to its base the long pieces, and the few others that a batch cannot answer.
class BatchingSession final : public UnigramSession<double> {
 public:
  explicit BatchingSession(const Unigram& model) : UnigramSession(model), batch_(model) {}

  void add(std::string_view piece) override {
    if (!batch_.fits(piece)) flush();
    batch_.fits(piece) ? batch_.add(piece) : UnigramSession::add(piece);
  }

  void finish(Ids& ids, Buffer<uint32_t>& counts) override {
    flush();
    UnigramSession::finish(ids, counts);
  }

 private:
  void flush() {
    batch_.find_paths();
    for (size_t piece = 0; piece < batch_.size(); ++piece) {
      const size_t before = ids_.size;
      if (batch_.append_ids(piece, ids_)) {
        counts_.push(ids_.size - before);
      } else {
        UnigramSession::add(batch_.text(piece));
      }
    }
    batch_.clear();
  }

  UnigramBatch batch_;
};

std::unique_ptr<Model::Session> Unigram::session() const {
  if (sentencepiece) return std::make_unique<UnigramSession<float>>(*this);
  if (unknown != kNoToken && unknown_score < 0) return std::make_unique<BatchingSession>(*this);
  return std::make_unique<UnigramSession<double>>(*this);
}

}  // namespace

std::unique_ptr<Model> make_unigram(UnigramTables tables) {
  return std::make_unique<Unigram>(std::move(tables));
}

}  // namespace bytemill
