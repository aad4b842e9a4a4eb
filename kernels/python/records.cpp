// The documents in a file, without a Python object for each.
#include "python/glue.hpp"
#include "records/json_lines.hpp"

namespace bytemill {
namespace {

std::vector<std::string> strings_of(const nb::list& names) {
  std::vector<std::string> strings;
  for (nb::handle name : names) strings.emplace_back(nb::cast<nb::bytes>(name).c_str(), nb::len(name));
  return strings;
}

nb::list to_list(const std::vector<int64_t>& numbers) {
  nb::list list;
  for (const int64_t number : numbers) list.append(number);
  return list;
}

nb::tuple to_tuple(Spans spans) {
  return nb::make_tuple(to_numpy(std::move(spans.starts)), to_numpy(std::move(spans.ends)));
}

nb::tuple lines_of(Column<uint8_t> data, const nb::list& field_names, const nb::list& kept_names) {
  const std::vector<std::string> fields = strings_of(field_names), keep = strings_of(kept_names);
  const std::span window(reinterpret_cast<char*>(data.data()), data.size());
  Lines lines = without_gil([&] { return read_lines(window, fields, keep); });
  nb::list kept;
  for (KeptValues& column : lines.kept) {
    kept.append(nb::make_tuple(to_numpy(std::move(column.data)), to_numpy(std::move(column.starts)),
                               to_numpy(std::move(column.ends))));
  }
  return nb::make_tuple(to_numpy(std::move(lines.starts)), to_numpy(std::move(lines.ends)),
                        to_list(lines.doubtful), to_list(lines.unkept), kept);
}

// The words of all the documents, and whether the first starts with one and the last ends with one.
nb::tuple words_of(nb::handle source) {
  const HeldDocuments documents(source);
  if (documents.texts.empty()) return nb::make_tuple(0, false, false);
  size_t words = 0;
  without_gil([&] {
    for (const std::string_view text : documents.texts) words += count_words(text);
  });
  constexpr size_t kEdge = 3;  // No white space is longer.
  const std::string_view last = documents.texts.back();
  const std::string_view start = documents.texts[0].substr(0, kEdge),
                         end = last.substr(last.size() - std::min(last.size(), kEdge));
  uint8_t first_marks[kEdge], last_marks[kEdge];
  mark_white_space(start, first_marks);
  mark_white_space(end, last_marks);
  return nb::make_tuple(words, !start.empty() && !first_marks[0],
                        !end.empty() && !last_marks[end.size() - 1]);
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
  module.def("read_lines", &lines_of);
  module.def("count_words", &words_of);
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
  module.def("count_newlines",
             [](Bytes data) { return without_gil([&] { return count_newlines(view(data)); }); });
  module.def("outer_commas",
             [](Bytes data) { return to_numpy(without_gil([&] { return outer_commas(view(data)); })); });
  module.def("end_of_last_line", [](Bytes data) { return view(data).rfind('\n') + 1; });
}
