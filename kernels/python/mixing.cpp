// The loops of mix and pack, which touch every document or token.
#include "mix/best_fit.hpp"
#include "mix/file_array.hpp"
#include "mix/hashing.hpp"
#include "mix/permutation.hpp"
#include "python/glue.hpp"

namespace bytemill {
namespace {

using RunTable = nb::ndarray<const int64_t, nb::ndim<2>, nb::c_contig, nb::device::cpu>;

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

int64_t gather_runs(const FileArray& array, RunTable runs, size_t width, Column<uint8_t> out) {
  if (runs.shape(1) < 2 || !width) throw nb::value_error("a run has a start, a length and a width");
  const std::span bytes(reinterpret_cast<char*>(out.data()), out.size());
  try {
    without_gil([&] { array.gather({runs.data(), runs.size()}, runs.shape(1), width, bytes); });
  } catch (const UnreadableFile& file) {
    return file.number;
  }
  return -1;
}

}  // namespace
}  // namespace bytemill

void bytemill::bind_mixing(nb::module_& module) {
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
  module.def("hash_documents", [](Column<const uint32_t> ids, Column<const int64_t> lengths, uint64_t seed,
                                  Column<uint64_t> hashes) {
    if (hashes.size() < lengths.size()) throw nb::value_error("hashes is shorter than lengths");
    without_gil([&] { hash_documents(items_of(ids), items_of(lengths), seed, hashes.data()); });
  });
}
