// Texts to counts, and counts to merges.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "python/glue.hpp"
#include "train/merger.hpp"
#include "train/tallier.hpp"

namespace bytemill {
namespace {

using BlockArrays = std::tuple<Column<const uint8_t>, Column<const int64_t>, Column<const uint64_t>>;

nb::tuple to_arrays(Block block) {
  return nb::make_tuple(to_numpy(std::move(block.data)), to_numpy(std::move(block.offsets)),
                        to_numpy(std::move(block.counts)));
}

// Python has checked that the offsets rise within the data.
nb::tuple combine_blocks(const std::vector<BlockArrays>& blocks) {
  std::vector<BlockView> views;
  for (const auto& [data, offsets, counts] : blocks) {
    views.push_back({view(data).data(), offsets.data(), counts.data(), counts.size()});
  }
  Block block = without_gil([&] { return combine(views); });
  std::vector<size_t> left;
  for (const BlockView& view : views) left.push_back(view.size);
  return nb::make_tuple(to_arrays(std::move(block)), left);
}

template <class T>
T field(nb::handle rules, const char* name) {
  return nb::cast<T>(rules.attr(name));
}

std::vector<std::string> strings(nb::handle rules, const char* name) {
  std::vector<std::string> all;
  for (const nb::handle item : rules.attr(name)) {
    const auto bytes = nb::cast<nb::bytes>(item);
    all.emplace_back(bytes.c_str(), bytes.size());
  }
  return all;
}

MergeRules merge_rules(nb::handle t) {
  const auto forbidden = strings(t, "forbidden");
  return {strings(t, "spellings"),           {forbidden.begin(), forbidden.end()},
          field<size_t>(t, "merges"),        field<size_t>(t, "longest"),
          field<uint64_t>(t, "least_count"), field<bool>(t, "ties_by_bytes"),
          field<size_t>(t, "cells"),         field<size_t>(t, "positions"),
          field<size_t>(t, "kept_pairs"),    field<size_t>(t, "most_spelled"),
          field<size_t>(t, "threads"),       field<size_t>(t, "least_share")};
}

}  // namespace
}  // namespace bytemill

void bytemill::bind_trainer(nb::module_& m) {
  m.def("combine", &combine_blocks);

  nb::class_<Tallier>(m, "Tallier")
      .def(nb::init<const Pipeline&, size_t, size_t>(), nb::keep_alive<1, 2>())
      .def("add",
           [](Tallier& self, nb::handle batch, size_t first) {
             const HeldDocuments documents(batch);
             return naming_invalid_text(
                 documents, [&] { return without_gil([&] { return self.add(documents, first); }); });
           })
      .def("sort", [](Tallier& self) { without_gil([&] { self.sort(); }); })
      .def("next_blocks", [](Tallier& self) {
        std::vector<Block> blocks = without_gil([&] { return self.next_blocks(); });
        nb::list arrays;
        for (Block& block : blocks) arrays.append(to_arrays(std::move(block)));
        return arrays;
      });

  nb::class_<Merger>(m, "Merger")
      .def("__init__", [](Merger* self, nb::handle rules) { new (self) Merger(merge_rules(rules)); })
      .def("add",
           [](Merger& self, Column<const uint32_t> symbols, Column<const int64_t> offsets,
              Column<const uint64_t> counts, uint64_t least_count) {
             for (size_t i = 0; i < counts.size(); ++i) {
               if (counts(i) < least_count) continue;
               self.add({symbols.data() + offsets(i), symbols.data() + offsets(i + 1)}, counts(i));
             }
           })
      .def("run",
           [](Merger& self, size_t count) { return packed(without_gil([&] { return self.run(count); })); });
}
