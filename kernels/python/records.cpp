// The documents in a file, without a Python object for each.
#include "python/glue.hpp"
#include "records/json_lines.hpp"
#include "records/reading.hpp"

namespace bytemill {
namespace {

nb::tuple extract(Column<const uint8_t> data, nb::bytes field, bool last, Column<uint8_t> out,
                  size_t threads) {
  if (out.size() < data.size()) throw nb::value_error("out is shorter than data");
  const std::string_view name(field.c_str(), field.size());
  const Lines lines = without_gil(
      [&] { return extract_field(view(data), name, last, reinterpret_cast<char*>(out.data()), threads); });
  return nb::make_tuple(packed(lines.bounds), packed(lines.lengths));
}

}  // namespace
}  // namespace bytemill

void bytemill::bind_records(nb::module_& module) {
  module.def("extract_field", &extract);
  module.def("read_at", [](int descriptor, size_t offset, Column<uint8_t> out, size_t threads) {
    const std::span bytes(reinterpret_cast<char*>(out.data()), out.size());
    return without_gil([&] { return read_at(descriptor, offset, bytes, threads); });
  });
  module.def("find_all", [](Bytes data, nb::bytes needle, size_t threads) {
    const std::string_view separator(needle.c_str(), needle.size());
    return packed(without_gil([&] { return find_separators(view(data), separator, threads); }));
  });
}
