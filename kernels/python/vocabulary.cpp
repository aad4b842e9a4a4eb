// The loops over every token of a tokenizer file.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <stdexcept>

#include "python/glue.hpp"
#include "records/reading.hpp"
#include "tables/merge_table.hpp"
#include "vocabulary/early_merges.hpp"
#include "vocabulary/merges.hpp"
#include "vocabulary/reachable.hpp"
#include "vocabulary/tokenizer_json.hpp"

using namespace bytemill;
using namespace bytemill::vocabulary;

namespace {

template <class T, class Shape = nb::ndim<1>>
using Array = nb::ndarray<const T, Shape, nb::c_contig, nb::device::cpu>;

using Rows = Array<uint32_t, nb::shape<-1, 4>>;

// The first touch of megabytes takes longer than filling them does, unless the pages are huge.
nb::bytes blank_bytes(size_t size) {
  nb::bytes bytes(nullptr, size);
  prefer_huge_pages(PyBytes_AS_STRING(bytes.ptr()), size);
  return bytes;
}

nb::bytes to_bytes(const auto& items) {
  const size_t size = items.size() * sizeof items[0];
  nb::bytes bytes = blank_bytes(size);
  char* const out = PyBytes_AS_STRING(bytes.ptr());
  std::optional<Released> released;
  if (size > 2 * kHugePage) released.emplace();
  populate(out, size);
  std::copy_n(reinterpret_cast<const char*>(items.data()), size, out);
  released.reset();
  return bytes;
}

Tokens checked_tokens(const Array<uint8_t>& data, const Array<uint32_t>& bounds) {
  const Tokens tokens{view(data), {bounds.data(), bounds.size()}};
  if (tokens.bounds.empty() || !std::ranges::is_sorted(tokens.bounds) || tokens.bounds.back() > data.size()) {
    throw std::invalid_argument("the bounds do not fit the tokens");
  }
  return tokens;
}

std::span<const Merge> merges_in(const Rows& rows) {
  return {reinterpret_cast<const Merge*>(rows.data()), rows.shape(0)};
}

std::span<const Merge> checked_merges(const Rows& rows, Tokens tokens) {
  const uint32_t count = tokens.size();
  for (const Merge& merge : merges_in(rows)) {
    if (merge.left >= count || merge.right >= count || merge.result >= count) {
      throw std::invalid_argument("a merge has an id that is out of range");
    }
  }
  return merges_in(rows);
}

// The first `size` bytes of an open file, or None if it has fewer or cannot be read.
nb::object read_bytes(int descriptor, size_t size, size_t threads) {
  nb::bytes bytes = blank_bytes(size);
  const std::span out(PyBytes_AS_STRING(bytes.ptr()), size);
  if (!without_gil([&] { return read_at(descriptor, 0, out, threads); })) return nb::none();
  return bytes;
}

nb::bytes merge_table(Rows rows) {
  const MergeTable table = without_gil([&] { return MergeTable(merges_in(rows)); });
  nb::bytes stored = blank_bytes(table.stored_size());
  table.store(PyBytes_AS_STRING(stored.ptr()));
  return stored;
}

nb::bytes reachable(Array<uint8_t> data, Array<uint32_t> bounds, Rows rows, bool byte_level, size_t threads) {
  return to_bytes(without_gil([&] {
    const Tokens tokens = checked_tokens(data, bounds);
    return reachable_merges(tokens, checked_merges(rows, tokens), byte_level, threads);
  }));
}

nb::bytes joins(Array<uint8_t> data, Array<uint32_t> bounds, Rows rows) {
  return to_bytes(joined_bytes(checked_tokens(data, bounds), merges_in(rows)));
}

// The merges must be reachable, so that none has an empty side.
nb::tuple head_start(Array<uint8_t> data, Array<uint32_t> bounds, Rows rows,
                     Array<uint32_t, nb::shape<256>> letters) {
  const HeadStart start = without_gil([&] {
    const Tokens tokens = checked_tokens(data, bounds);
    return early_merges(tokens, checked_merges(rows, tokens), {letters.data(), letters.size()});
  });
  return nb::make_tuple(to_bytes(start.pairs), to_bytes(start.ids), to_bytes(start.characters),
                        to_bytes(start.neighbour_kinds));
}

}  // namespace

void bytemill::bind_vocabulary(nb::module_& module) {
  module.attr("ID_LIMIT") = kIdLimit;
  module.attr("NO_TOKEN") = kNoToken;

  nb::class_<TokenizerJson>(module, "TokenizerJson")
      .def("__init__",
           [](TokenizerJson* self, Array<uint8_t> json, size_t threads) {
             without_gil([&] { new (self) TokenizerJson(view(json), threads); });
           })
      .def("rest", [](const TokenizerJson& self) { return to_bytes(self.rest()); })
      .def("merges", [](const TokenizerJson& self) { return to_bytes(self.merges()); })
      .def("token_count", [](const TokenizerJson& self) { return self.spellings().count(); })
      .def("find",
           [](const TokenizerJson& self, std::string_view spelling) {
             const uint32_t id = self.spellings().find(std::string(spelling));
             return id == kNone ? std::nullopt : std::optional(id);
           })
      .def("flatten", [](const TokenizerJson& self, const std::vector<uint32_t>& alphabet) {
        const FlatTokens flat = without_gil([&] { return self.flatten(alphabet); });
        return nb::make_tuple(to_bytes(flat.data), to_bytes(flat.bounds), flat.unmatchable);
      });

  module.def("implied_merges", [](Array<uint8_t> data, Array<uint32_t> bounds) {
    return to_bytes(without_gil([&] { return implied_merges(checked_tokens(data, bounds)); }));
  });

  module.def("read_bytes", &read_bytes);
  module.def("merge_table", &merge_table);
  module.def("reachable_merges", &reachable);
  module.def("joined_bytes", &joins);
  module.def("head_start", &head_start);
}
