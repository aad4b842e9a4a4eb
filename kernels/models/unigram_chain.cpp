#include "models/unigram_chain.hpp"

#include "models/unigram_batch.hpp"
#include "models/unigram_search.hpp"

namespace bytemill {
namespace {

// Below 2^17, an addition of floats errs by at most this.
constexpr double kRoundingError = 1.0 / 256;

class ChainedUnigram final : public Model, public UnigramTables {
 public:
  ChainedUnigram(UnigramTables tables, std::string token_data, std::vector<uint32_t> token_bounds,
                 std::vector<uint8_t> joins)
      : UnigramTables(std::move(tables)),
        first_unknown(scores.size() - 1),
        first_unsettled(first_unknown + 256),
        data_(std::move(token_data)),
        bounds_(std::move(token_bounds)),
        joins_(std::move(joins)) {
    for (double& score : scores) score = float(score);
    steps.assign(scores.begin(), scores.end() - 1);
    for (uint32_t index = 0; index < 512; ++index) {
      const float if_unknown = is_continuation(index) ? 0 : unknown_score;
      steps.push_back(index < 256 ? if_unknown : std::numeric_limits<float>::quiet_NaN());
      data_.push_back(char(index));
      bounds_.push_back(data_.size());
    }
    // A place within a token can be reached letter by letter from the token's start, and so can the token's
    // end from that place. So its sum is within this much of those on the best path.
    double largest = 0;
    for (const double score : scores) largest = std::max(largest, std::abs(score));
    safe_sum = std::max(0.0, kLargestSum - (tokens.longest() + 4) * (largest + 1));
  }

  std::unique_ptr<Session> session() const override;

  std::string_view spelling(uint32_t id) const { return vocabulary::Tokens{data_, bounds_}[id]; }
  bool may_be_crossed(uint32_t left, uint32_t right) const {
    return joins_[256 * uint8_t(spelling(left).back()) + uint8_t(spelling(right).front())];
  }

  const uint32_t first_unknown, first_unsettled;  // the provisional ids of byte 0
  std::vector<float> steps;                       // what each provisional id adds to the sum
  float safe_sum;  // while the best path's sums are nearer to zero, the library does not count anew

 private:
  std::string data_;
  std::vector<uint32_t> bounds_;
  std::vector<uint8_t> joins_;
};

class ChainedSession final : public UnigramSession<float> {
 public:
  explicit ChainedSession(const ChainedUnigram& model)
      : UnigramSession(model), chain_(model), batch_(model) {}

  void add(std::string_view piece) override {
    if (!batch_.fits(piece)) flush();
    if (batch_.fits(piece)) return batch_.add(piece);
    add_bytes(piece, chain_.first_unsettled, ids_);
    counts_.push(piece.size());
  }

  void finish(Ids& ids, Buffer<uint32_t>& counts) override {
    flush();
    UnigramSession::finish(ids, counts);
  }

  void settle(std::span<const uint32_t> provisional, Carry& carry, Ids& ids) override {
    while (!provisional.empty()) {
      const size_t stop = add_up(provisional, carry.sum);
      size_t start = stop, end = std::min(stop + 1, provisional.size());
      const auto crossed = [&](size_t at) {
        return at > 0 && at < provisional.size() &&
               chain_.may_be_crossed(provisional[at - 1], provisional[at]);
      };
      while (crossed(start)) --start;
      while (crossed(end)) ++end;
      append_final(provisional.first(start), carry, ids);
      carry.sum = sums_[start];
      if (start < end) search_again(provisional.subspan(start, end - start), carry, ids);
      provisional = provisional.subspan(end);
    }
  }

  size_t held() const override {
    return UnigramSession::held() + text_.capacity() + sizeof(float) * (sums_.capacity() + found_.capacity());
  }

 private:
  static void add_bytes(std::string_view text, uint32_t first_id, Ids& ids) {
    ids.set_end(std::ranges::transform(text, ids.room(text.size()), [&](uint8_t byte) {
                  return first_id + byte;
                }).out);
  }

  void flush() {
    batch_.find_paths<true>();
    for (size_t piece = 0; piece < batch_.size(); ++piece) {
      const size_t before = ids_.size;
      if (!batch_.append_if_clear(piece, kRoundingError, chain_.first_unknown, ids_))
        add_bytes(batch_.text(piece), chain_.first_unsettled, ids_);
      counts_.push(ids_.size - before);
    }
    batch_.clear();
  }

  // Notes in `sums_` the sum before each id, up to the first that cannot be trusted. Returns its index.
  size_t add_up(std::span<const uint32_t> provisional, float sum) {
    float* const sums = sums_.room(provisional.size() + 1);
    const float* const steps = chain_.steps.data();
    const float safe_sum = chain_.safe_sum;
    for (size_t index = 0;; ++index) {
      sums[index] = sum;
      if (index == provisional.size()) return index;
      sum += steps[provisional[index]];
      if (!(std::abs(sum) < safe_sum)) return index;
    }
  }

  void search_again(std::span<const uint32_t> provisional, Carry& carry, Ids& ids) {
    text_.clear();
    for (const uint32_t id : provisional) text_ += chain_.spelling(id);
    found_.size = 0;
    carry.sum = search(text_, carry.sum, [&](uint32_t id, Range range) {
      if (id != chain_.unknown) return found_.push(id);
      add_bytes({&text_[range.start], range.end - range.start}, chain_.first_unknown, found_);
    });
    append_final(found_, carry, ids);
  }

  // An unknown byte becomes its own token. In a model without those, each run becomes one unknown token.
  void append_final(std::span<const uint32_t> settled, Carry& carry, Ids& ids) const {
    uint32_t* out = ids.room(settled.size());
    const uint32_t first_unknown = chain_.first_unknown, unknown = chain_.unknown;
    bool in_run = carry.after_unknown;
    if (chain_.fallback.empty()) {
      for (const uint32_t id : settled) {
        const bool is_unknown = id >= first_unknown;
        *out = is_unknown ? unknown : id;
        out += !(is_unknown & in_run);
        in_run = is_unknown;
      }
    } else {
      for (const uint32_t id : settled)
        *out++ = id < first_unknown ? id : chain_.fallback[id - first_unknown];
    }
    carry.after_unknown = in_run;
    ids.set_end(out);
  }

  const ChainedUnigram& chain_;
  UnigramBatch batch_;
  Buffer<float> sums_;
  std::string text_;
  Ids found_;
};

std::unique_ptr<Model::Session> ChainedUnigram::session() const {
  return std::make_unique<ChainedSession>(*this);
}

}  // namespace

std::unique_ptr<Model> make_chained_unigram(UnigramTables tables, std::string token_data,
                                            std::vector<uint32_t> token_bounds, std::vector<uint8_t> joins) {
  return std::make_unique<ChainedUnigram>(std::move(tables), std::move(token_data), std::move(token_bounds),
                                          std::move(joins));
}

}  // namespace bytemill
