#include "chunk/ruler.hpp"

#include <algorithm>
#include <cmath>

namespace bytemill {

namespace {

// Returns how many of `size` sorted items are `below`. The answer is mostly near the last one, `hint`, and a
// branch would be mispredicted at every other step.
size_t count_below(size_t size, size_t& hint, size_t reach, auto below) {
  size_t low = std::min(hint - std::min(hint, reach), size), high = std::min(hint + reach, size);
  if (low > 0 && !below(low - 1)) low = 0;
  if (high < size && below(high)) high = size;
  for (size_t left = high - low; left > 0; left /= 2) low += below(low + left / 2) * (left - left / 2);
  return hint = low;
}

}  // namespace

Ruler::Ruler(const Pipeline& pipeline, Worker& worker, Encoder* unguarded)
    : pipeline_(pipeline), worker_(worker), unguarded_(unguarded) {
  as_text_.specials = {{{SIZE_MAX, false, {}}}, &spells_special};
  as_tokens_.specials.stretches = {{SIZE_MAX, true, {}}};
}

void Ruler::measure(std::string_view text, size_t room) {
  // Closer notches slow the first pass down, and wider ones leave more to encode again for each chunk.
  const size_t gap = std::clamp<size_t>(20 * std::sqrt(double(room)), 192, 1024);
  spells_special = false;
  text_ = text;
  // One search of the whole text is quicker than one of each part.
  may_spell_ = pipeline_.normal_tokens.longest() > 0 || pipeline_.raw_tokens.touch(text, {0, text.size()});
  worker_.span_options = {};
  notches_.assign(1, 0);
  for (size_t start = 0; start < text.size(); start = notches_.back()) {
    notches_.push_back(pipeline_.next_cut(text, start + gap).value_or(text.size()));
    add(start, notches_.back(), start > 0);
  }
  worker_.finish();
  ids_before_.assign(1, 0);
  ids_before_.insert(ids_before_.end(), worker_.encoded.ends.begin(), worker_.encoded.ends.end());
  std::swap(spans_, worker_.spans.ids);
  clear_worker();
}

size_t Ruler::count(size_t start, size_t end) {
  counted_bytes += end - start;
  // A cut is one of the part too if the part has all the bytes that it was judged by.
  const size_t reach = pipeline_.reach();
  const size_t least = start == 0 ? 0 : start + reach;
  const size_t most = end == text_.size() ? end : end - std::min(end, reach);
  const size_t first =
      count_below(notches_.size(), notch_, 15, [&](size_t i) { return notches_[i] < least; });
  const size_t last =
      count_below(notches_.size(), notch_, 15, [&](size_t i) { return notches_[i] <= most; }) - 1;
  size_t known = 0;
  if (first < last) {
    known = ids_before_[last] - ids_before_[first];
    add(start, notches_[first], false);
    add(notches_[last], end, true);
  } else {
    add(start, end, false);
  }
  worker_.finish();
  const size_t ids = known + worker_.encoded.ids.size;
  clear_worker();
  if (!spells_special || !unguarded_) return ids;
  return std::max({ids, count_unguarded(start, end, as_text_), count_unguarded(start, end, as_tokens_)});
}

size_t Ruler::count_unguarded(size_t start, size_t end, const Options& options) {
  const Encoder::Lease worker(*unguarded_);
  worker->add({text_.substr(start, end - start), 0, false, false, false}, options);
  worker->finish();
  return worker->encoded.ids.size;
}

// How many tokens have their start (side 0) or their end (side 1) before `at`.
size_t Ruler::bisect(size_t side, size_t at) const {
  return count_below(tokens(), token_, 511, [&](size_t i) { return spans_.data()[2 * i + side] < at; });
}

void Ruler::add(size_t start, size_t end, bool resumed) {
  if (start >= end) return;
  worker_.add({text_.substr(start, end - start), start, resumed, false, true},
              may_spell_ ? as_text_ : plain_);
}

void Ruler::clear_worker() {
  worker_.encoded.clear();
  worker_.spans.clear();
}

}  // namespace bytemill
