#include "models/unigram_parts.hpp"

#include "models/unigram_batch.hpp"
#include "models/unigram_search.hpp"

namespace bytemill {
namespace {

struct UnigramOfParts final : Model, ProvisionalTables {
  UnigramOfParts(ProvisionalTables tables, std::string mark)
      : ProvisionalTables(std::move(tables)), mark(std::move(mark)) {}

  std::unique_ptr<Session> session() const override;

  const std::string mark;
  const uint32_t unsettled = first_unsettled;
  // The most by which an addition of doubles errs, in a word of up to 2^36 letters.
  const double error = std::ldexp(largest_score, 36 - 53);
};

class PartsSession final : public UnigramSession<double> {
 public:
  explicit PartsSession(const UnigramOfParts& model) : UnigramSession(model), parts_(model), batch_(model) {}

  void add(std::string_view part) override {
    if (!batch_.fits(part)) flush();
    if (batch_.fits(part)) return batch_.add(part);
    const size_t before = ids_.size;
    search(part, 0, [&](uint32_t id, Range range) {
      const std::string_view text = part.substr(range.start, range.end - range.start);
      const bool is_token = id != parts_.unknown || text == parts_.spelling(id);
      is_token ? ids_.push(id) : parts_.append_bytes(text, parts_.first_unknown, ids_);
    });
    close_part(before, part.starts_with(parts_.mark));
  }

  void finish(Ids& ids, Buffer<uint32_t>& counts) override {
    flush();
    UnigramSession::finish(ids, counts);
  }

  // The last word waits, unless it is known to be whole.
  void settle(Ids& provisional, bool whole_pieces, Carry&, Ids& ids) override {
    if (whole_pieces && are_final(provisional)) {
      ids.append(provisional.data(), std::exchange(provisional.size, 0));
      waiting_ = 0;
      return;
    }
    const auto starts_word = [&](size_t at) {
      return parts_.spelling(provisional[at]).starts_with(parts_.mark);
    };
    size_t stop = provisional.size;
    if (!whole_pieces && stop > 0) {
      do --stop;
      while (stop >= std::max<size_t>(waiting_, 1) && !starts_word(stop));
      if (stop < waiting_) stop = 0;
    }
    for (size_t done = 0; done < stop;) {
      size_t start =
          std::find(&provisional[done], provisional.data() + stop, parts_.unsettled) - provisional.data();
      size_t end = start;
      while (end < stop && !starts_word(end)) ++end;
      while (start < stop && start > done && !starts_word(start)) --start;
      Carry none;
      parts_.append_final({&provisional[done], start - done}, none, ids);
      text_.clear();
      for (const uint32_t id : std::span(provisional.data() + start, end - start)) {
        if (id != parts_.unsettled) text_ += parts_.spelling(id);
      }
      if (start < end) encode(text_, {ids, nullptr});
      done = end;
    }
    if (stop > 0)
      provisional.set_end(std::copy(provisional.data() + stop, provisional.end(), provisional.data()));
    waiting_ = provisional.size;
  }

  size_t held() const override { return UnigramSession::held() + text_.capacity(); }

 private:
  bool are_final(const Ids& provisional) const {
    uint32_t greatest = 0;
    for (const uint32_t id : provisional) greatest = std::max(greatest, id);
    return greatest < parts_.first_unknown;
  }

  void flush() {
    batch_.find_paths();
    for (size_t part = 0; part < batch_.size(); ++part) {
      const size_t before = ids_.size;
      const std::string_view text = batch_.text(part);
      const bool is_first = text.starts_with(parts_.mark);
      // Only ASCII is cut, so such a part is a whole word, and can have its final ids.
      if (is_first && uint8_t(text.back()) >= 0x80 && batch_.append_ids(part, ids_)) {
        counts_.push(ids_.size - before);
        continue;
      }
      batch_.append_provisional(part, parts_.first_unknown, ids_);
      close_part(before, is_first || batch_.is_clear(part, parts_.error));
    }
    batch_.clear();
  }

  // The unknown token's own spelling joins the unknown letters beside it, so that is settled later too.
  void close_part(size_t before, bool is_clear) {
    if (!is_clear || std::count(ids_.data() + before, ids_.end(), parts_.unknown))
      ids_.push(parts_.unsettled);
    counts_.push(ids_.size - before);
  }

  const UnigramOfParts& parts_;
  UnigramBatch batch_;
  size_t waiting_ = 0;  // the provisional ids that the last call left, which are all of one word
  std::string text_;
};

std::unique_ptr<Model::Session> UnigramOfParts::session() const {
  return std::make_unique<PartsSession>(*this);
}

}  // namespace

std::unique_ptr<Model> make_unigram_of_parts(ProvisionalTables tables, std::string mark) {
  return std::make_unique<UnigramOfParts>(std::move(tables), std::move(mark));
}

}  // namespace bytemill
