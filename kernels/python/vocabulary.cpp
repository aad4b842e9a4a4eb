// The loops over every token of a tokenizer file.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <stdexcept>

#include "python/glue.hpp"
#include "tables/merge_table.hpp"
#include "vocabulary/merges.hpp"
#include "vocabulary/tokenizer_json.hpp"

using namespace bytemill;
using namespace bytemill::vocabulary;

namespace {

template <class T, class Shape = nb::ndim<1>>
using Array = nb::ndarray<const T, Shape, nb::c_contig, nb::device::cpu>;

nb::bytes to_bytes(const auto& items) { return nb::bytes(items.data(), items.size() * sizeof items[0]); }

Tokens checked_tokens(const Array<uint8_t>& data, const Array<uint32_t>& bounds) {
  const Tokens tokens{view(data), {bounds.data(), bounds.size()}};
  if (tokens.bounds.empty() || !std::ranges::is_sorted(tokens.bounds) || tokens.bounds.back() > data.size()) {
    throw std::invalid_argument("the bounds do not fit the tokens");
  }
  return tokens;
}

}  // namespace

void bytemill::bind_vocabulary(nb::module_& module) {
  module.attr("ID_LIMIT") = kIdLimit;
  module.attr("NO_TOKEN") = kNoToken;

  nb::class_<TokenizerJson>(module, "TokenizerJson")
      .def("__init__",
           [](TokenizerJson* self, Array<uint8_t> json) {
             without_gil([&] { new (self) TokenizerJson(view(json)); });
           })
      .def("rest", [](const TokenizerJson& self) { return to_bytes(self.rest()); })
      .def("merges", [](const TokenizerJson& self) { return to_bytes(self.merges()); })
      .def("token_count", [](const TokenizerJson& self) { return self.spellings().count(); })
      .def("find",
           [](const TokenizerJson& self, std::string_view spelling) {
             const uint32_t id = self.spellings().find(spelling);
             return id == kNone ? std::nullopt : std::optional(id);
           })
      .def("flatten", [](const TokenizerJson& self, const std::vector<uint32_t>& alphabet) {
        const FlatTokens flat = without_gil([&] { return self.flatten(alphabet); });
        return nb::make_tuple(to_bytes(flat.data), to_bytes(flat.bounds), flat.unmatchable);
      });

  module.def("implied_merges", [](Array<uint8_t> data, Array<uint32_t> bounds) {
    return to_bytes(without_gil([&] { return implied_merges(checked_tokens(data, bounds)); }));
  });

  module.def("merge_table", [](Array<uint32_t, nb::shape<-1, 4>> rows) {
    const std::span merges(reinterpret_cast<const Merge*>(rows.data()), rows.shape(0));
    const MergeTable table = without_gil([&] { return MergeTable(merges); });
    nb::bytes stored(nullptr, table.stored_size());
    table.store(PyBytes_AS_STRING(stored.ptr()));
    return stored;
  });

  module.def("reachable_merges", [](Array<uint8_t> data, Array<uint32_t> bounds,
                                    Array<uint32_t, nb::shape<-1, 4>> rows, bool byte_level, size_t threads) {
    const Tokens tokens = checked_tokens(data, bounds);
    const std::span merges(reinterpret_cast<const Merge*>(rows.data()), rows.shape(0));
    for (const Merge& merge : merges) {
      if (std::max({merge.left, merge.right, merge.result}) >= tokens.size()) {
        throw std::invalid_argument("a merge has an id that is out of range");
      }
    }
    return to_bytes(without_gil([&] { return reachable_merges(tokens, merges, byte_level, threads); }));
  });
}
