// The texts of JSON Lines, without a Python object for each.
#include "python/glue.hpp"
#include "records/json_lines.hpp"

namespace bytemill {
namespace {

nb::tuple extract(Column<const uint8_t> data, nb::bytes field, bool last, Column<uint8_t> out) {
  if (out.size() < data.size()) throw nb::value_error("out is shorter than data");
  const std::string_view name(field.c_str(), field.size());
  const Lines lines =
      without_gil([&] { return extract_field(view(data), name, last, reinterpret_cast<char*>(out.data())); });
  return nb::make_tuple(packed(lines.bounds), packed(lines.lengths));
}

}  // namespace
}  // namespace bytemill

void bytemill::bind_records(nb::module_& module) { module.def("extract_field", &extract); }
