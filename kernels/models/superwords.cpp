#include "models/superwords.hpp"

#include "simd/loops.hpp"

namespace bytemill {

class Superwords::FirstStep final : public Session {
 public:
  explicit FirstStep(const Superwords& model) : matcher_(model.matcher_), early_(model.early_.session()) {}

  void add(std::string_view segment) override {
    size_t done = 0;
    const auto add_up_to = [&](size_t end, Kind kind) {
      if (end == done) return;
      early_->add(segment.substr(done, end - done));
      kinds_.push(kind);
      done = end;
    };
    matcher_.each(segment, [&](size_t start, size_t end) {
      add_up_to(start, kGap);
      add_up_to(end, kMatch);
    });
    add_up_to(segment.size(), kGap);
    kinds_.push(kEndOfSegment);
  }

  void finish(Ids& ids, Buffer<uint32_t>& counts) override {
    early_->finish(ids_, counts_);
    const uint32_t *next = ids_.data(), *count = counts_.data();
    size_t start = ids.size;
    for (const Kind kind : kinds_) {
      if (kind == kEndOfSegment) {
        counts.push(ids.size - std::exchange(start, ids.size));
        continue;
      }
      if (kind == kMatch) ids.push(kNoToken);
      ids.append(next, *count);
      if (kind == kMatch) ids.push(kNoToken);
      next += *count++;
    }
    kinds_.size = ids_.size = counts_.size = 0;
  }

  void trace(std::string_view, Ids&, std::vector<Range>&) override {
    throw std::logic_error("offsets come from the whole model");
  }
  size_t held() const override { return early_->held() + sizeof(uint32_t) * ids_.capacity(); }

 private:
  enum Kind : uint8_t { kGap, kMatch, kEndOfSegment };

  const Matcher& matcher_;
  const std::unique_ptr<Session> early_;
  Buffer<Kind> kinds_;
  Ids ids_, counts_;
};

Superwords::Superwords(const Pipeline& words, Matcher matcher, const Model& early, MergeTable late,
                       std::span<const uint32_t> links, std::vector<uint32_t> bounds)
    : words(words),
      bounds(std::move(bounds)),
      matcher_(std::move(matcher)),
      early_(early),
      late_(std::move(late)),
      bits_(std::bit_ceil(links.size() / 4 + 1)),
      links_{bits_.data(), std::countl_zero(uint64_t{64} * bits_.size() - 1)} {
  for (size_t i = 0; i + 1 < links.size(); i += 2) {
    const size_t at = links_.place(links[i], links[i + 1]);
    bits_[at / 64] |= uint64_t{1} << at % 64;
  }
}

std::unique_ptr<Model::Session> Superwords::session() const { return std::make_unique<FirstStep>(*this); }

void Joiner::locate(std::span<const uint32_t> ids, uint32_t& position, Ids& spans) const {
  const uint32_t* const bounds = model_.bounds.data();
  uint32_t *out = spans.room(2 * ids.size()), at = position;
  for (const uint32_t id : ids) {
    *out++ = at;
    *out++ = at += bounds[id + 1] - bounds[id];
  }
  spans.set_end(out);
  position = at;
}

// Most tokens have no link to a neighbour. The runs of those that do are copied out, merged together as the
// words of any BPE are, and copied back.
void Joiner::join(bool ended, Ids& ids) {
  if (waiting.size == 0) return;
  const Superwords::Links links = model_.links_;
  *waiting.room(1) = kNoToken;
  uint32_t* const row = waiting.data();
  size_t count = waiting.size;
  if (!ended) {
    do {
      --count;
    } while (count > 0 && count >= linked_ && links.has(row[count - 1], row[count]));
    if (count < linked_) count = 0;
  }
  linked_ = waiting.size - count;
  if (count == 0) return;

  const size_t most = count + count / 2 + 2;
  uint32_t *const symbols = runs_.symbols.room(most) - 1, *const places = places_.room(most + 1);
  uint32_t *const ends = ends_.room(count / 2 + 1), *end = ends;
  size_t size = 1;
  uint64_t carry = 0;
  for (size_t first = 0; first < count; first += 64) {
    uint64_t linked = 0;  // a bit for each token that has a link to the next
    for (size_t at = std::min(first + 64, count - 1); at-- > first;)
      linked = 2 * linked + links.has(row[at], row[at + 1]);
    for (uint64_t in_runs = linked | linked << 1 | std::exchange(carry, linked >> 63); in_runs;
         in_runs &= in_runs - 1) {
      const size_t bit = std::countr_zero(in_runs), ends_run = ~linked >> bit & 1;
      symbols[size] = row[first + bit];
      places[size++] = first + bit;
      symbols[size] = kNoToken;
      places[size] = waiting.size;
      *end = size;
      end += ends_run;
      size += ends_run;
    }
  }

  runs_.symbols.size = size;
  runs_.close_all(model_.late_, {ends, end});
  loops().merge(model_.late_, runs_);
  for (size_t index = 1; index < size; ++index) row[places[index]] = symbols[index];
  runs_.clear();

  uint32_t* out = ids.room(count);
  for (const uint32_t id : std::span(row, count)) {
    *out = id;
    out += id != kNoToken;
  }
  ids.set_end(out);
  waiting.set_end(std::copy(row + count, waiting.end(), row));
}

}  // namespace bytemill
