// The documents in a file, without a Python object for each.
#include "python/glue.hpp"
#include "records/json_lines.hpp"
#include "records/values.hpp"

namespace bytemill {
namespace {

nb::bytearray spans_of_values(Bytes data, Column<const int64_t> starts, Column<const int64_t> ends,
                              const nb::list& listed) {
  if (starts.size() != ends.size()) throw nb::value_error("a record has a start and an end");
  std::vector<std::string> names;
  for (nb::handle name : listed) names.emplace_back(nb::cast<nb::bytes>(name).c_str(), nb::len(name));
  std::vector<int64_t> all(2 * names.size() * starts.size());
  without_gil([&] {
    for (size_t i = 0; i < starts.size(); ++i) {
      const std::span spans = std::span(all).subspan(2 * names.size() * i, 2 * names.size());
      const bool found = find_values(view(data).substr(starts(i), ends(i) - starts(i)), names, spans.data());
      for (int64_t& place : spans) place = found ? place + starts(i) : -1;
    }
  });
  return packed(all);
}

nb::tuple extract(Column<uint8_t> data, nb::bytes field) {
  const std::string_view name(field.c_str(), field.size());
  Lines lines =
      without_gil([&] { return extract_field({reinterpret_cast<char*>(data.data()), data.size()}, name); });
  nb::list doubtful;
  for (const int64_t line : lines.doubtful) doubtful.append(line);
  return nb::make_tuple(to_numpy(std::move(lines.starts)), to_numpy(std::move(lines.ends)), doubtful);
}

nb::tuple to_tuple(Stretches stretches) {
  return nb::make_tuple(to_numpy(std::move(stretches.starts)), to_numpy(std::move(stretches.ends)));
}

nb::tuple read_small_files(nb::bytes paths, Column<const int64_t> sizes, Column<uint8_t> out) {
  size_t room = sizes.size();
  for (size_t i = 0; i < sizes.size(); ++i) room += sizes(i);
  const size_t named = std::count(paths.c_str(), paths.c_str() + paths.size() + 1, 0);
  if (room > out.size() || named != sizes.size()) throw nb::value_error("the paths, sizes and room differ");
  const char* const first = paths.c_str();
  return to_tuple(without_gil(
      [&] { return read_files(first, {sizes.data(), sizes.size()}, reinterpret_cast<char*>(out.data())); }));
}

}  // namespace
}  // namespace bytemill

void bytemill::bind_records(nb::module_& module) {
  module.def("extract_field", &extract);
  module.def("find_values", &spans_of_values);
  module.def("read_files", &read_small_files);
  module.def("between", [](Bytes data, nb::bytes needle) {
    const std::string_view separator(needle.c_str(), needle.size());
    return to_tuple(without_gil([&] { return between(view(data), separator); }));
  });
  module.def("find_all", [](Bytes data, nb::bytes needle) {
    const std::string_view text(needle.c_str(), needle.size());
    return to_numpy(without_gil([&] { return find_all(view(data), text); }));
  });
  module.def("mark_white_space", [](Bytes data, Column<uint8_t> marks) {
    if (marks.size() != data.size()) throw nb::value_error("the marks and the text differ in length");
    without_gil([&] { mark_white_space(view(data), marks.data()); });
  });
  module.def("whole_lines", [](Bytes data) {
    const std::string_view text = view(data);
    const auto [count, end] =
        without_gil([&] { return std::pair(count_newlines(text), text.rfind('\n') + 1); });
    return nb::make_tuple(count, end);
  });
}
