// Texts to ids.
#include "encode/encoder.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "python/tables.hpp"
#include "simd/loops.hpp"

using namespace nb::literals;

namespace bytemill {
namespace {

// Giving up the GIL and getting it back may take milliseconds, which a short text does not repay.
constexpr size_t kLongestWithGil = 4 << 10;

// One int object for each id, made when it is first needed: lists share them, and take no allocations.
class Integers {
 public:
  explicit Integers(size_t size) : objects_((size + 1) * sizeof(PyObject*)), size_(size) {}
  Integers(const Integers&) = delete;
  ~Integers() {
    for (PyObject* object : std::span(objects_.as<PyObject*>(), size_)) Py_XDECREF(object);
  }

  nb::object list(std::span<const uint32_t> ids) {
    nb::object list = nb::steal(PyList_New(ids.size()));
    if (!list) throw nb::python_error();
    PyObject** items = PySequence_Fast_ITEMS(list.ptr());
    // Most of the objects are out of the processor's cache, so a run of them is fetched before any is
    // touched.
    for (size_t first = 0; first < ids.size(); first += 128) {
      const size_t end = std::min(ids.size(), first + 128);
      PyObject* found[128];
      for (size_t i = first; i < end; ++i) {
        __builtin_prefetch(found[i - first] = objects_.as<PyObject*>()[std::min<size_t>(ids[i], size_)], 1);
      }
      for (size_t i = first; i < end; ++i)
        items[i] = found[i - first] ? Py_NewRef(found[i - first]) : make(ids[i]);
    }
    return list;
  }

 private:
  PyObject* make(uint32_t id) {
    PyObject** kept = objects_.as<PyObject*>();
    if (id < size_ && kept[id]) return Py_NewRef(kept[id]);
    PyObject* object = PyLong_FromUnsignedLong(id);
    if (!object) throw nb::python_error();
    if (id < size_) kept[id] = Py_NewRef(object);
    return object;
  }

  Pages objects_;  // and a last one that stays null
  size_t size_;
};

Integers& integers() {
  static Integers& shared = *new Integers(1 << 19);  // outlives the interpreter
  return shared;
}

nb::list to_lists(Column<const uint32_t> ids, Column<const int64_t> offsets) {
  nb::list lists;
  for (size_t i = 1; i < offsets.size(); ++i) {
    if (offsets(i - 1) < 0 || offsets(i - 1) > offsets(i) || size_t(offsets(i)) > ids.size()) {
      throw nb::value_error("the offsets do not fit the ids");
    }
    lists.append(integers().list({ids.data() + offsets(i - 1), ids.data() + offsets(i)}));
    if (PyErr_CheckSignals()) throw nb::python_error();
  }
  return lists;
}

// One text on this thread, as a list or a bytearray. A text that is long enough to share gives None.
nb::object encode_short(Encoder& encoder, nb::handle source, const Options& options, bool as_list) {
  if (PyObject_Length(source.ptr()) >= Py_ssize_t{2 * Encoder::kLeastTask}) return nb::none();
  PyErr_Clear();
  nb::object keep;
  const std::string_view text = utf8_of(source, keep);
  try {
    Encoder::Lease worker(encoder);
    std::optional<Released> released;
    if (text.size() > kLongestWithGil) released.emplace();
    worker->add({text, 0, false, false, false}, options);
    worker->finish();
    released.reset();
    const std::span ids(worker->encoded.ids.data(), worker->encoded.ids.size);
    return as_list ? integers().list(ids) : packed(ids);
  } catch (const InvalidText&) {
    return nb::none();
  }
}

void encode(Encoder& encoder, nb::handle source, const Options& options, size_t threads, Output& output) {
  const HeldDocuments documents(source, threads);
  naming_invalid_text(documents, [&] {
    std::optional<Released> released;
    if (documents.texts.size() != 1 || documents.texts[0].size() > kLongestWithGil) released.emplace();
    encoder.encode(documents, options, threads, output);
  });
}

// Returns whether some document is so long that a span may not fit 31 bits.
bool locate(Encoder& encoder, nb::handle source, const Options& options, size_t threads, bool in_characters,
            Output& ids, Output& spans, Output* words) {
  const HeldDocuments documents(source, threads);
  naming_invalid_text(documents, [&] {
    std::optional<Released> released;
    if (documents.texts.size() != 1 || documents.texts[0].size() > kLongestWithGil) released.emplace();
    encoder.locate(documents, options, threads, in_characters, ids, spans, words);
  });
  return std::ranges::any_of(documents.texts, [](std::string_view text) { return text.size() > INT32_MAX; });
}

nb::tuple pack(nb::list source) {
  const HeldDocuments documents(source);
  std::vector<int64_t> bounds{0};
  for (const std::string_view text : documents.texts) bounds.push_back(bounds.back() + text.size());
  Buffer<char> data;
  data.set_capacity(bounds.back());
  for (const std::string_view text : documents.texts) data.append(text.data(), text.size());
  return nb::make_tuple(to_numpy(std::move(data)), packed(bounds));
}

}  // namespace
}  // namespace bytemill

void bytemill::bind_encoder(nb::module_& m) {
  using Stretch = std::tuple<size_t, bool, std::vector<uint32_t>>;

  m.def("instruction_set", [] { return loops().name; });
  m.def("to_lists", &to_lists);
  m.def("pack", &pack);
  m.def("invalid_places", [](nb::handle source) {
    const HeldDocuments documents(source);
    nb::list places;
    for (const Place place : without_gil([&] { return invalid_places(documents); })) {
      places.append(nb::make_tuple(place.document, place.offset));
    }
    return places;
  });

  nb::class_<Options>(m, "Options")
      .def(
          "__init__",
          [](Options* self, std::vector<Stretch> stretches, std::vector<uint32_t> before,
             std::vector<uint32_t> after, std::optional<size_t> limit) {
            new (self) Options{{}, std::move(before), std::move(after), limit.value_or(SIZE_MAX)};
            for (auto& [end, all, ids] : stretches)
              self->specials.stretches.push_back({end, all, std::move(ids)});
          },
          "stretches"_a, "before"_a, "after"_a, "limit"_a.none())
      .def_prop_ro("limited", [](const Options& self) { return self.limit != SIZE_MAX; });

  nb::class_<Output>(m, "Output")
      .def(nb::init<size_t>())
      .def(
          "__init__",
          [](Output* self, size_t width, Column<uint8_t> lent) {
            new (self) Output(width, {reinterpret_cast<char*>(lent.data()), lent.size()});
          },
          nb::keep_alive<1, 3>())
      .def("__len__", &Output::size)
      .def("reserve", &Output::reserve)
      .def("rewind", &Output::rewind)
      .def("keep", &Output::keep)
      .def("offsets", [](const Output& self) { return packed(self.offsets); })
      .def("drop_last_offset", [](Output& self) { self.offsets.pop_back(); })
      .def("take_ids", [](Output& self) { return self.is_lent() ? nb::none() : to_numpy(self.take_ids()); });

  nb::class_<Encoder>(m, "Encoder")
      .def(
          "__init__",
          [](Encoder* self, const Pipeline& pipeline, const Model& model, size_t id_limit, size_t cache_bytes,
             std::optional<Bytes> lengths) {
            new (self) Encoder(pipeline, model, id_limit, cache_bytes,
                               lengths ? std::optional(copy_as<uint8_t>(*lengths)) : std::nullopt);
          },
          "pipeline"_a, "model"_a, "id_limit"_a, "cache_bytes"_a, "lengths"_a.none(), nb::keep_alive<1, 2>(),
          nb::keep_alive<1, 3>())
      .def("encode_short", &encode_short, "text"_a.none(), "options"_a, "as_list"_a)
      .def("encode", &encode)
      .def("locate", &locate, "documents"_a, "options"_a, "threads"_a, "in_characters"_a, "ids"_a, "spans"_a,
           "words"_a.none());
}
