// Ids to bytes, written straight into the Python object.
#include <algorithm>
#include <optional>

#include "decode/spellings.hpp"
#include "python/glue.hpp"

using namespace nb::literals;

namespace bytemill {
namespace {

// Ids to a task. One task runs in the calling thread, with the GIL held.
constexpr size_t kChunk = 1 << 16;
// Tasks that make a thread worth starting.
constexpr size_t kChunksPerThread = 2;

template <class Task>
void for_each_chunk(size_t chunks, size_t threads, const Task& task) {
  if (chunks == 1) return task(0);
  Released released;
  parallel_for(chunks, threads, [&](size_t chunk, size_t) { task(chunk); });
}

// Some decoders spell the first or the last token differently from the rest.
struct Speller {
  const Spellings* body;
  const Spellings* first;
  const Spellings* last;
  nb::callable thread_count;

  // Takes the tokens that `first` and `last` spell off `ids`, and returns their bytes.
  template <class Id>
  std::pair<std::string, std::string_view> take_edges(std::span<const Id>& ids, bool skip_special) const {
    const auto skipped = [&](Id id) { return skip_special && body->has(id, Spellings::kSpecial); };
    std::pair<std::string, std::string_view> edges;
    for (bool open = first; open && !ids.empty(); ids = ids.subspan(1)) {
      if (skipped(ids.front())) continue;
      edges.first += first->spelling(ids.front());
      open = first->has(ids.front(), Spellings::kPassesOn);
    }
    for (bool open = last; open && !ids.empty(); ids = ids.first(ids.size() - 1)) {
      open = skipped(ids.back());
      if (!open) edges.second = last->spelling(ids.back());
    }
    return edges;
  }

  template <class Id>
  nb::object join(std::span<const Id> ids, bool skip_special, bool whole_characters) const {
    const auto [head, tail] = take_edges(ids, skip_special);
    const size_t chunks = ids.size() / kChunk + 1;
    const auto end_of = [&](size_t chunk) { return std::min(ids.size(), (chunk + 1) * kChunk); };
    const size_t wanted = chunks / kChunksPerThread;
    size_t threads = 1;
    // The GIL is held already, but Python code may give it up and ask for it again.
    if (wanted > 1) with_gil([&] { threads = std::min(wanted, nb::cast<size_t>(thread_count())); });
    std::vector<Extent> extents(chunks);
    for_each_chunk(chunks, threads, [&](size_t chunk) {
      extents[chunk] = body->measure(ids, chunk * kChunk, end_of(chunk), skip_special);
    });
    if (whole_characters && std::ranges::any_of(extents, &Extent::interrupted)) return nb::none();

    size_t end = head.size();
    for (Extent& extent : extents) extent.size = end += extent.size;
    nb::object result = nb::steal(PyBytes_FromStringAndSize(nullptr, end + tail.size()));
    if (!result) throw nb::python_error();
    char* out = PyBytes_AS_STRING(result.ptr());
    std::ranges::copy(head, out);
    std::ranges::copy(tail, out + end);
    for_each_chunk(chunks, threads, [&](size_t chunk) {
      const size_t start = chunk ? extents[chunk - 1].size : head.size();
      const std::span part(out + start, out + extents[chunk].size);
      if (chunks > 1) populate(part.data(), part.size());
      body->write(ids.first(end_of(chunk)).subspan(chunk * kChunk), skip_special, part);
    });
    return result;
  }
};

std::vector<int64_t> read_list(PyObject* list) {
  const nb::ft_object_guard unchanging(list);  // Without the GIL, another thread might resize it.
  std::vector<int64_t> ids(PySequence_Fast_GET_SIZE(list));
  for (size_t i = 0; i < ids.size(); ++i) {
    PyObject* item = PySequence_Fast_GET_ITEM(list, i);
    if (!PyLong_CheckExact(item)) throw nb::type_error("not a list of int");
    int overflow;
    ids[i] = PyLong_AsLongLongAndOverflow(item, &overflow);  // -1 on overflow, which is no token either
  }
  return ids;
}

class Exported {
 public:
  explicit Exported(nb::handle owner) {
    if (PyObject_GetBuffer(owner.ptr(), &view_, PyBUF_RECORDS_RO)) throw nb::python_error();
  }
  Exported(const Exported&) = delete;
  ~Exported() { PyBuffer_Release(&view_); }

  // The content, if it is a plain row in one of the struct module's `formats`.
  template <class Id>
  std::optional<std::span<const Id>> as(std::string_view formats) const {
    if (view_.ndim != 1 || view_.itemsize != sizeof(Id) || !PyBuffer_IsContiguous(&view_, 'C') ||
        reinterpret_cast<uintptr_t>(view_.buf) % sizeof(Id) || formats.find(view_.format) == formats.npos) {
      return std::nullopt;
    }
    return std::span(static_cast<const Id*>(view_.buf), view_.shape[0]);
  }

 private:
  Py_buffer view_;
};

nb::object join(const Speller& speller, nb::handle ids, bool skip_special, bool whole_characters) {
  if (PyList_Check(ids.ptr()) || PyTuple_Check(ids.ptr())) {
    return speller.join<int64_t>(read_list(ids.ptr()), skip_special, whole_characters);
  }
  const Exported buffer(ids);
  if (auto row = buffer.as<uint32_t>("IiLl")) return speller.join(*row, skip_special, whole_characters);
  if (auto row = buffer.as<int64_t>("lqLQ")) return speller.join(*row, skip_special, whole_characters);
  if (auto row = buffer.as<uint16_t>("H")) return speller.join(*row, skip_special, whole_characters);
  throw nb::type_error("not a plain row of integers");
}

// Text n is data[bounds[n]:bounds[n + 1]], and has the ids between offsets[n] and offsets[n + 1].
nb::object mark(const Speller& speller, Column<const uint32_t> ids, Column<const int64_t> offsets, Bytes data,
                Column<const int64_t> bounds, Column<const int64_t> edges, Column<bool> mask) {
  const auto lies_in = [](const Column<const int64_t>& places, size_t size) {
    const std::span all(places.data(), places.size());
    return !all.empty() && all.front() >= 0 && std::ranges::is_sorted(all) && size_t(all.back()) <= size;
  };
  if (!lies_in(offsets, ids.size()) || !lies_in(bounds, data.size()) || offsets.size() != bounds.size() ||
      mask.size() != ids.size()) {
    throw nb::value_error("the texts do not fit their arrays");
  }
  std::vector<int64_t> misspelled;
  {
    std::optional<Released> released;
    if (ids.size() > kChunk) released.emplace();
    std::fill_n(mask.data(), mask.size(), false);
    std::string scratch;
    const int64_t *edge = edges.data(), *const last = edge + edges.size() / 2 * 2;
    for (size_t n = 0; n + 1 < bounds.size(); ++n) {
      const std::span own(ids.data() + offsets(n), ids.data() + offsets(n + 1));
      const int64_t* const first = edge;
      while (edge != last && *edge < bounds(n + 1)) edge += 2;
      if (speller.body->spell(own, view(data).substr(bounds(n), bounds(n + 1) - bounds(n)), scratch)) {
        speller.body->mark(own, bounds(n), {first, edge}, mask.data() + offsets(n));
      } else {
        misspelled.push_back(n);
      }
    }
  }
  return to_numpy(std::move(misspelled));
}

}  // namespace
}  // namespace bytemill

void bytemill::bind_decoder(nb::module_& m) {
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const UnknownId&) {
      PyErr_SetString(PyExc_LookupError, "unknown id");
    }
  });

  nb::class_<Spellings>(m, "Spellings")
      .def("__init__",
           [](Spellings* self, nb::bytes data, Column<const uint32_t> starts, Column<const uint32_t> ends,
              Column<const uint8_t> flags) {
             new (self) Spellings({data.c_str(), data.size()}, {starts.data(), starts.size()},
                                  {ends.data(), ends.size()}, {flags.data(), flags.size()});
           })
      .def("__getitem__", [](const Spellings& self, uint32_t id) {
        const std::string_view bytes = self.spelling(id);
        return nb::bytes(bytes.data(), bytes.size());
      });

  nb::class_<Speller>(m, "Table")
      .def(nb::init<const Spellings*, const Spellings*, const Spellings*, nb::callable>(), "body"_a,
           "first"_a.none(), "last"_a.none(), "thread_count"_a, nb::keep_alive<1, 2>(),
           nb::keep_alive<1, 3>(), nb::keep_alive<1, 4>())
      .def("join", &join)
      .def("mark", &mark);
}
