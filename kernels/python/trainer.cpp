// Texts to counts, and counts to merges or to the use of tokens.
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "python/glue.hpp"
#include "train/lattice.hpp"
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

template <class T>
std::vector<T> numbers(nb::handle rule, const char* name) {
  const auto column = field<Column<const T>>(rule, name);
  return {column.data(), column.data() + column.size()};
}

MergeRules merge_rules(nb::handle t) {
  const auto forbidden = strings(t, "forbidden");
  std::vector<TokenRule> token_rules;
  for (const nb::handle rule : t.attr("token_rules")) {
    token_rules.push_back({field<bool>(rule, "by_character"), numbers<uint8_t>(rule, "classes"),
                           numbers<uint16_t>(rule, "next"), numbers<uint8_t>(rule, "allowed")});
  }
  std::unordered_map<std::string, uint32_t> reserved;
  for (const auto [key, id] : field<nb::dict>(t, "reserved")) {
    const auto spelling = nb::cast<nb::bytes>(key);
    reserved.emplace(std::string(spelling.c_str(), spelling.size()), nb::cast<uint32_t>(id));
  }
  const auto size = [&](const char* name) { return field<size_t>(t, name); };
  return {strings(t, "spellings"),
          {forbidden.begin(), forbidden.end()},
          std::move(token_rules),
          std::move(reserved),
          size("merges"),
          size("longest"),
          field<uint64_t>(t, "least_count"),
          Ties::By(size("ties")),
          size("sources"),
          size("ranked_sources"),
          size("cells"),
          size("positions"),
          size("kept_pairs"),
          size("most_spelled"),
          size("threads"),
          size("least_share")};
}

using Symbols = std::tuple<Column<const uint32_t>, Column<const int64_t>, Column<const uint64_t>>;

// Calls found(symbols, count) for each piece of a block whose count is at least `least`.
void each_piece(const Symbols& block, uint64_t least, auto found) {
  const auto& [symbols, offsets, counts] = block;
  for (size_t i = 0; i < counts.size(); ++i) {
    if (counts(i) >= least)
      found(std::span(symbols.data() + offsets(i), symbols.data() + offsets(i + 1)), counts(i));
  }
}

}  // namespace
}  // namespace bytemill

void bytemill::bind_trainer(nb::module_& m) {
  m.def("combine", &combine_blocks);

  nb::class_<Census>(m, "Census")
      .def(nb::init())
      .def("add",
           [](Census& self, Column<const int64_t> offsets, Column<const uint64_t> counts) {
             self.add({nullptr, offsets.data(), counts.data(), counts.size()});
           })
      .def("rows", &Census::rows);

  nb::class_<Tallier>(m, "Tallier")
      .def(nb::init<const Pipeline&, size_t, size_t>(), nb::keep_alive<1, 2>())
      .def("add",
           [](Tallier& self, nb::handle batch, size_t first, size_t threads) {
             const HeldDocuments documents(batch);
             return naming_invalid_text(
                 documents, [&] { return without_gil([&] { return self.add(documents, first, threads); }); });
           })
      .def(
          "take_full", [](Tallier& self) { return self.take_full().release(); }, nb::keep_alive<0, 1>())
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
           [](Merger& self, const Symbols& block, uint64_t least, size_t source) {
             each_piece(block, least,
                        [&](auto symbols, uint64_t count) { self.add(symbols, count, source); });
           })
      .def(
          "run",
          [](Merger& self, size_t count, std::optional<size_t> source) {
            return packed(without_gil([&] { return self.run(count, source); }));
          },
          nb::arg(), nb::arg().none())
      .def("source_lengths", &Merger::source_lengths);

  nb::class_<Lattice>(m, "Lattice")
      .def("__init__",
           [](Lattice* self, nb::bytes data, Column<const uint32_t> bounds, bool byte_level, size_t cells,
              size_t threads) {
             new (self) Lattice({{data.c_str(), data.size()}, {bounds.data(), bounds.size()}}, byte_level,
                                cells, threads);
           })
      .def("add",
           [](Lattice& self, const Symbols& block, uint64_t least) {
             each_piece(block, least, [&](auto symbols, uint64_t count) { self.add(symbols, count); });
           })
      .def("expect",
           [](Lattice& self, Column<const double> probabilities) {
             return packed(
                 without_gil([&] { return self.expect({probabilities.data(), probabilities.size()}); }));
           })
      .def("second_best", [](Lattice& self, Column<const double> probabilities) {
        return packed(
            without_gil([&] { return self.second_best({probabilities.data(), probabilities.size()}); }));
      });
}
