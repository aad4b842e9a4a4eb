#include "models/respelling.hpp"

#include "models/direct.hpp"

namespace bytemill {
namespace {

struct Respelled final : Model {
  std::unique_ptr<Session> session() const override;

  std::unique_ptr<Model> inner;
  std::unordered_map<uint32_t, Respelling> by_id;
};

class RespellingSession final : public DirectSession {
 public:
  explicit RespellingSession(const Respelled& model) : model_(model), inner_(model.inner->session()) {}

  size_t held() const override {
    return DirectSession::held() + inner_->held() + sizeof(Range) * ranges_.capacity();
  }

 private:
  void encode(std::string_view piece, TokenSink sink) override {
    traced_.size = 0;
    ranges_.clear();
    inner_->trace(piece, traced_, ranges_);
    for (size_t index = 0; index < traced_.size; ++index)
      add_token(piece, traced_[index], ranges_[index], sink);
  }

  void add_token(std::string_view piece, uint32_t id, Range range, TokenSink sink) const {
    const auto found = model_.by_id.find(id);
    if (found == model_.by_id.end()) return sink.add(id, range);
    const auto& [parts, only_text] = found->second;
    if (!only_text.empty() && piece.substr(range.start, range.end - range.start) != only_text) {
      return sink.add(id, range);
    }
    for (const auto& [part, size] : std::span(parts).first(parts.size() - 1)) {
      sink.add(part, {range.start, std::min(range.start + size, range.end)});
      range.start = std::min(range.start + size, range.end - 1);  // No token's range may be empty.
    }
    sink.add(parts.back().first, range);
  }

  const Respelled& model_;
  const std::unique_ptr<Model::Session> inner_;
  Ids traced_;
  std::vector<Range> ranges_;
};

std::unique_ptr<Model::Session> Respelled::session() const {
  return std::make_unique<RespellingSession>(*this);
}

}  // namespace

std::unique_ptr<Model> make_respelling(std::unique_ptr<Model> model,
                                       std::unordered_map<uint32_t, Respelling> by_id) {
  auto respelled = std::make_unique<Respelled>();
  respelled->inner = std::move(model);
  respelled->by_id = std::move(by_id);
  return respelled;
}

}  // namespace bytemill
