#include "gpu/round.hpp"

namespace bytemill::gpu {

static_assert(kSeparator == Rules::kPastEnd && sizeof(Totals) == 8 && sizeof(Stop) == 12);

size_t Round::stage(const Documents& documents, Place from, Place to, const Options& options,
                    std::span<char> text, size_t most_passages) {
  text_ = text.data();
  size_t used = 0;
  uint32_t passages = 0;
  const auto mark = [&](std::span<const uint32_t> ids) {
    for (const uint32_t id : ids) marks_.push_back({passages, id});
  };
  const auto add_passage = [&](const Text& passage) {
    if (passage.size() == 0) return;
    if (passages == most_passages || passage.size() >= text.size() - used) {
      Output output(4);
      leftovers_.encode({{passage.bytes}}, {}, 1, output);
      return mark(output.ids());
    }
    std::memcpy(&text[used], passage.bytes.data(), passage.size());
    used += passage.size();
    text[used++] = char(kSeparator);
    ++passages;
  };

  Walker walker(pipeline_);
  each_part(documents, from, to, [&](const Part& part) {
    if (!part.resumed) mark(options.before);
    walker.passages(part, options.specials, false, [&](uint32_t id, Range) { mark({&id, 1}); }, add_passage);
    if (!part.unfinished) mark(options.after);
    if (part.last) marks_.push_back({passages, Mark::kEndOfText});
  });
  return used;
}

size_t Round::size_of(std::span<const char> results) const {
  const auto totals = load<Totals>(results.data());
  return sizeof totals + totals.stops * sizeof(Stop) + totals.ids * id_width_;
}

void Round::take(std::span<const char> results) {
  if (!results.empty()) {
    stops_ = {reinterpret_cast<const Stop*>(results.data() + sizeof(Totals)),
              load<Totals>(results.data()).stops};
    ids_ = reinterpret_cast<const char*>(stops_.data() + stops_.size());
  }
  Documents segments;
  for (const Stop& stop : stops_) {
    if (text_[stop.start] != char(kSeparator)) segments.texts.emplace_back(text_ + stop.start, stop.size);
  }
  if (!segments.texts.empty()) leftovers_.encode(segments, {}, 1, left_);
  each_run([&](auto ids) { size_ += ids.size(); }, [&] { ends_.push_back(size_); });
}

void Round::copy(Output& output) const {
  output.write(start_, [&](auto* out) {
    each_run([&](auto ids) { out = std::copy(ids.begin(), ids.end(), out); }, [] {});
  });
}

template <class OnIds, class OnEnd>
void Round::each_run(OnIds on_ids, OnEnd on_end) const {
  auto mark = marks_.begin();
  const auto marks_after = [&](uint32_t passages) {
    for (; mark != marks_.end() && mark->passages_before == passages; ++mark) {
      mark->id == Mark::kEndOfText ? on_end() : on_ids(std::span(&mark->id, 1));
    }
  };
  uint32_t passages = 0, done = 0;
  const int64_t* bounds = left_.offsets.data();
  marks_after(0);
  for (const Stop& stop : stops_) {
    const size_t count = stop.ids_before - done;
    if (id_width_ == 2) on_ids(std::span(reinterpret_cast<const uint16_t*>(ids_) + done, count));
    if (id_width_ == 4) on_ids(std::span(reinterpret_cast<const uint32_t*>(ids_) + done, count));
    done = stop.ids_before;
    if (text_[stop.start] == char(kSeparator)) {
      marks_after(++passages);
    } else {
      on_ids(left_.ids().subspan(bounds[0], bounds[1] - bounds[0]));
      ++bounds;
    }
  }
}

}  // namespace bytemill::gpu
