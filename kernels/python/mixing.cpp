// The loops of mix and pack, which touch every document or token.
#include "mix/best_fit.hpp"
#include "mix/file_array.hpp"
#include "mix/hashing.hpp"
#include "mix/origins.hpp"
#include "mix/passages.hpp"
#include "mix/permutation.hpp"
#include "python/tables.hpp"

namespace bytemill {
namespace {

template <class T>
using RowsOf = nb::ndarray<T, nb::ndim<2>, nb::c_contig, nb::device::cpu>;

template <class T>
std::span<T> items_of(const Column<T>& column) {
  return {column.data(), column.size()};
}

void make_file_array(FileArray* array, const nb::list& listed) {
  std::vector<FileArray::File> files;
  for (nb::handle file : listed) {
    const auto path = nb::cast<nb::bytes>(file[0]);
    files.push_back({std::string(path.c_str(), path.size()), nb::cast<size_t>(file[1]),
                     nb::cast<size_t>(file[2]), nb::cast<size_t>(file[3])});
  }
  new (array) FileArray(std::move(files));
}

int64_t gather_runs(const FileArray& array, RowsOf<const int64_t> runs, size_t width, Column<uint8_t> out) {
  if (!runs.shape(1) || !width) throw nb::value_error("a run has a start and a width");
  const std::span bytes(reinterpret_cast<char*>(out.data()), out.size());
  try {
    without_gil([&] { array.gather({runs.data(), runs.size()}, runs.shape(1), width, bytes); });
  } catch (const UnreadableFile& file) {
    return file.number;
  }
  return -1;
}

nb::list find_passages(PassageFinder& finder, Column<const uint32_t> ids, Column<const int64_t> ends) {
  nb::list found;
  for (const auto [document, passage] :
       without_gil([&] { return finder.add(items_of(ids), items_of(ends)); })) {
    const std::string words = finder.passages.words_of(passage);
    found.append(
        nb::make_tuple(document, finder.passages.item_of(passage), nb::str(words.data(), words.size())));
  }
  return found;
}

nb::bytearray remainders_of(const Folding& folding, nb::handle source) {
  const HeldDocuments documents(source);
  std::vector<Remainder> remainders;
  without_gil([&] {
    Letters scratch;
    for (const std::string_view text : documents.texts)
      remainders.push_back(folding.remainder_of(text, scratch));
  });
  return packed(remainders);
}

void bind_letters(nb::module_& module) {
  nb::class_<Folding>(module, "Folding")
      .def("__init__",
           [](Folding* self, const CodeTableBytes& entries, Bytes replacements) {
             new (self) Folding(code_table<uint32_t>(entries), copy_as<uint32_t>(replacements));
           })
      .def("remainders", &remainders_of);
  nb::class_<TokenLetters>(module, "TokenLetters")
      .def(
          "__init__",
          [](TokenLetters* self, const Folding& folding, Bytes data, Column<const int64_t> ends) {
            without_gil([&] { new (self) TokenLetters(folding, view(data), items_of(ends)); });
          },
          nb::keep_alive<1, 2>());
  nb::class_<RemainderFinder>(module, "RemainderFinder")
      .def(nb::init<const TokenLetters&>(), nb::keep_alive<1, 2>())
      .def("add", [](RemainderFinder& self, Column<const uint32_t> ids, Column<const int64_t> ends) {
        std::vector<uint64_t> values(ends.size());
        without_gil([&] { self.add(items_of(ids), items_of(ends), values.data()); });
        return packed(values);
      });
  nb::class_<Passages>(module, "Passages")
      .def(
          "__init__",
          [](Passages* self, const Folding& folding, Bytes data, Column<const int64_t> ends) {
            without_gil([&] { new (self) Passages(folding, view(data), items_of(ends)); });
          },
          nb::keep_alive<1, 2>())
      .def("too_short", &Passages::too_short);
  nb::class_<PassageFinder>(module, "PassageFinder")
      .def(nb::init<const TokenLetters&, const Passages&>(), nb::keep_alive<1, 2>(), nb::keep_alive<1, 3>())
      .def("add", &find_passages);
}

}  // namespace
}  // namespace bytemill

void bytemill::bind_mixing(nb::module_& module) {
  bind_letters(module);
  nb::class_<FileArray>(module, "FileArray").def("__init__", &make_file_array).def("gather", &gather_runs);
  module.def("permute", [](Column<uint64_t> values, uint64_t count, Column<const uint64_t> keys) {
    const auto work = [&] { permute(items_of(values), count, items_of(keys)); };
    values.size() < 256 ? work() : without_gil(work);
  });
  module.def("best_fit", [](Column<const int64_t> sizes, size_t length, Column<int64_t> order,
                            Column<int64_t> row_sizes) {
    if (std::min(order.size(), row_sizes.size()) < sizes.size()) throw nb::value_error("an output is short");
    return without_gil([&] { return best_fit(items_of(sizes), length, order.data(), row_sizes.data()); });
  });
  module.def("take_rows", [](RowsOf<const int64_t> rows, Column<const int64_t> order, RowsOf<int64_t> out) {
    if (std::min(rows.shape(1), out.shape(1)) < 3 || out.shape(0) < order.size()) {
      throw nb::value_error("the rows are too few or too short");
    }
    const std::span numbers(rows.data(), rows.size());
    without_gil([&] { take_rows(numbers, rows.shape(1), items_of(order), out.data(), out.shape(1)); });
  });
  module.def("pack_origins", [](Column<const int64_t> numbers) {
    Buffer<uint8_t> data, table;
    const auto work = [&] { pack_origins(items_of(numbers), data, table); };
    numbers.size() <= kOriginsInBlock ? work() : without_gil(work);
    return nb::make_tuple(nb::bytes(data.data(), data.size), nb::bytes(table.data(), table.size));
  });
  module.def("unpack_origins", [](Bytes data, Bytes table, int64_t base, Column<int64_t> numbers) {
    const auto work = [&] { unpack_origins(items_of(data), items_of(table), base, items_of(numbers)); };
    numbers.size() <= kOriginsInBlock ? work() : without_gil(work);
  });
  module.def("hash_documents", [](Column<const uint32_t> ids, Column<const int64_t> lengths, uint64_t seed,
                                  Column<uint64_t> hashes) {
    if (hashes.size() < lengths.size()) throw nb::value_error("hashes is shorter than lengths");
    without_gil([&] { hash_documents(items_of(ids), items_of(lengths), seed, hashes.data()); });
  });
}
