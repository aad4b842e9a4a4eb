#include "chunk/ruler.hpp"

#include <algorithm>

namespace bytemill {
namespace {

// Closer notches slow the first pass down, and wider ones leave more to encode again.
constexpr size_t kBetweenNotches = 192;

}  // namespace

Ruler::Ruler(const Pipeline& pipeline, Worker& worker, Encoder* unguarded)
    : pipeline_(pipeline), worker_(worker), unguarded_(unguarded) {
  as_text_.specials = {{{SIZE_MAX, false, {}}}, &spells_special};
  as_tokens_.specials.stretches = {{SIZE_MAX, true, {}}};
}

void Ruler::measure(std::string_view text) {
  spells_special = false;
  text_ = text;
  worker_.span_options = {};
  notches_.assign(1, 0);
  for (size_t start = 0; start < text.size(); start = notches_.back()) {
    notches_.push_back(pipeline_.next_cut(text, start + kBetweenNotches).value_or(text.size()));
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
  const size_t first = std::ranges::lower_bound(notches_, least) - notches_.begin();
  const size_t last = std::ranges::upper_bound(notches_, most) - notches_.begin() - 1;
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
  size_t low = 0;
  for (size_t high = tokens(); low < high;) {
    const size_t middle = (low + high) / 2;
    spans_.data()[2 * middle + side] < at ? low = middle + 1 : high = middle;
  }
  return low;
}

void Ruler::add(size_t start, size_t end, bool resumed) {
  if (start < end) worker_.add({text_.substr(start, end - start), start, resumed, false, true}, as_text_);
}

void Ruler::clear_worker() {
  worker_.encoded.clear();
  worker_.spans.clear();
}

}  // namespace bytemill
