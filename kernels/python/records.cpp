// bytemill._records: the texts of JSON Lines, without a Python object for each.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "records/json_lines.hpp"

namespace nb = nanobind;

namespace bytemill {
namespace {

template <class T>
using Column = nb::ndarray<T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

nb::bytearray packed(const std::vector<int64_t>& values) {
  return nb::bytearray(values.data(), values.size() * sizeof(int64_t));
}

nb::tuple extract(Column<const uint8_t> data, nb::bytes field, bool last, Column<uint8_t> out) {
  if (out.size() < data.size()) throw nb::value_error("out is shorter than data");
  const std::string_view name(field.c_str(), field.size());
  Lines lines;
  {
    nb::gil_scoped_release released;
    lines = extract_field({reinterpret_cast<const char*>(data.data()), data.size()}, name, last,
                          reinterpret_cast<char*>(out.data()));
  }
  return nb::make_tuple(packed(lines.bounds), packed(lines.lengths));
}

}  // namespace
}  // namespace bytemill

NB_MODULE(_records, module) { module.def("extract_field", &bytemill::extract); }
