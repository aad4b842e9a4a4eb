#include "models/unigram_chain.hpp"

#include "models/unigram_batch.hpp"
#include "models/unigram_search.hpp"

namespace bytemill {
namespace {

// Below 2^17, an addition of floats errs by at most this.
constexpr double kRoundingError = 1.0 / 256;

class ChainedUnigram final : public Model, public ProvisionalTables {
 public:
  ChainedUnigram(ProvisionalTables tables, std::vector<uint8_t> joins)
      : ProvisionalTables(std::move(tables)), joins_(std::move(joins)) {
    for (double& score : scores) score = float(score);
    steps.assign(scores.begin(), scores.end() - 1);
    for (uint32_t byte = 0; byte < 256; ++byte) steps.push_back(is_continuation(byte) ? 0 : unknown_score);
    steps.resize(steps.size() + 256, std::numeric_limits<float>::quiet_NaN());
    // A place within a token can be reached letter by letter from the token's start, and so can the token's
    // end from that place. So its sum is within this much of those on the best path.
    safe_sum = std::max(0.0, kLargestSum - (tokens.longest() + 4) * (largest_score + 1));
  }

  std::unique_ptr<Session> session() const override;

  bool may_be_crossed(uint32_t left, uint32_t right) const {
    return joins_[256 * uint8_t(spelling(left).back()) + uint8_t(spelling(right).front())];
  }

  std::vector<float> steps;  // what each provisional id adds to the sum
  float safe_sum;            // while the best path's sums are nearer to zero, the library does not count anew

 private:
  std::vector<uint8_t> joins_;
};

class ChainedSession final : public UnigramSession<float> {
 public:
  explicit ChainedSession(const ChainedUnigram& model)
      : UnigramSession(model), chain_(model), batch_(model) {}

  void add(std::string_view piece) override {
    if (!batch_.fits(piece)) flush();
    if (batch_.fits(piece)) return batch_.add(piece);
    chain_.append_bytes(piece, chain_.first_unsettled, ids_);
    counts_.push(piece.size());
  }

  void finish(Ids& ids, Buffer<uint32_t>& counts) override {
    flush();
    UnigramSession::finish(ids, counts);
  }

  void settle(Ids& all, bool, Carry& carry, Ids& ids) override {
    std::span<const uint32_t> provisional(all.data(), std::exchange(all.size, 0));
    while (!provisional.empty()) {
      const size_t stop = add_up(provisional, carry.sum);
      size_t start = stop, end = std::min(stop + 1, provisional.size());
      const auto crossed = [&](size_t at) {
        return at > 0 && at < provisional.size() &&
               chain_.may_be_crossed(provisional[at - 1], provisional[at]);
      };
      while (crossed(start)) --start;
      while (crossed(end)) ++end;
      chain_.append_final(provisional.first(start), carry, ids);
      carry.sum = sums_[start];
      if (start < end) search_again(provisional.subspan(start, end - start), carry, ids);
      provisional = provisional.subspan(end);
    }
  }

  size_t held() const override {
    return UnigramSession::held() + text_.capacity() + sizeof(float) * (sums_.capacity() + found_.capacity());
  }

 private:
  void flush() {
    batch_.find_paths();
    for (size_t piece = 0; piece < batch_.size(); ++piece) {
      const size_t before = ids_.size;
      if (batch_.is_clear(piece, kRoundingError)) {
        batch_.append_provisional(piece, chain_.first_unknown, ids_);
      } else {
        chain_.append_bytes(batch_.text(piece), chain_.first_unsettled, ids_);
      }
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
      chain_.append_bytes({&text_[range.start], range.end - range.start}, chain_.first_unknown, found_);
    });
    chain_.append_final(found_, carry, ids);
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

std::unique_ptr<Model> make_chained_unigram(ProvisionalTables tables, std::vector<uint8_t> joins) {
  return std::make_unique<ChainedUnigram>(std::move(tables), std::move(joins));
}

}  // namespace bytemill
