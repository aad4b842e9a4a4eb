// What all the bindings share: Python's texts and arrays as views, and errors.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <optional>
#include <span>

#include "base/memory.hpp"
#include "base/utf8.hpp"
#include "python/gil.hpp"
#include "text/documents.hpp"
#include "text/wide.hpp"

namespace bytemill {

template <class T>
using Column = nb::ndarray<T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

using Bytes = Column<const uint8_t>;

// Python 3.12 and later take an object with this count to be immortal, with the GIL or without. Earlier
// ones go on counting from it, and would take centuries to reach zero.
constexpr Py_ssize_t kImmortal = Py_ssize_t{1} << 62 | 0xC0000000;

inline std::string_view view(const Bytes& bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

nb::bytearray packed(const auto& items) {
  return nb::bytearray(items.data(), items.size() * sizeof items[0]);
}

template <class T>
void delete_buffer(void* buffer) noexcept {
  delete static_cast<Buffer<T>*>(buffer);
}

// Hands a buffer to NumPy, as bytes.
template <class T>
nb::object to_numpy(Buffer<T> buffer, void (*dispose)(void*) noexcept = delete_buffer<T>) {
  auto* kept = new Buffer<T>(std::move(buffer));
  const nb::capsule owner(kept, dispose);
  return nb::ndarray<nb::numpy, uint8_t>(kept->data(), {kept->size * sizeof(T)}, owner).cast();
}

// Hands numbers to NumPy, without a copy.
inline nb::object to_numpy(std::vector<int64_t> numbers) {
  using Numbers = std::vector<int64_t>;
  numbers.reserve(1);  // NumPy takes a null pointer for a request to allocate.
  auto* kept = new Numbers(std::move(numbers));
  const nb::capsule owner(kept, [](void* p) noexcept { delete static_cast<Numbers*>(p); });
  return nb::ndarray<nb::numpy, int64_t>(kept->data(), {kept->size()}, owner).cast();
}

// The UTF-8 of a str or bytes, in which a lone surrogate is three bytes that are not valid. `keep` is set to
// what holds it. Python's own call would leave a copy in every str that is not ASCII.
inline std::string_view utf8_of(nb::handle text, nb::object& keep) {
  PyObject* p = text.ptr();
  if (PyUnicode_Check(p) && PyUnicode_IS_COMPACT_ASCII(p)) {
    keep = nb::borrow(p);
    return {static_cast<const char*>(PyUnicode_DATA(p)), size_t(PyUnicode_GET_LENGTH(p))};
  }
  if (!PyUnicode_Check(p) && !PyBytes_Check(p)) {
    PyErr_Format(PyExc_TypeError, "a text must be str or bytes, not %s", Py_TYPE(p)->tp_name);
    throw nb::python_error();
  }
  keep = PyBytes_Check(p) ? nb::borrow(p) : nb::steal(PyUnicode_AsEncodedString(p, "utf-8", "surrogatepass"));
  if (!keep) throw nb::python_error();
  return {PyBytes_AS_STRING(keep.ptr()), size_t(PyBytes_GET_SIZE(keep.ptr()))};
}

// A str that is not ASCII, as it lies in memory.
inline std::optional<WideText> as_wide(nb::handle text) {
  PyObject* p = text.ptr();
  if (!PyUnicode_Check(p) || !PyUnicode_IS_COMPACT(p) || PyUnicode_IS_ASCII(p)) return std::nullopt;
  return WideText{PyUnicode_DATA(p), size_t(PyUnicode_GET_LENGTH(p)), size_t(PyUnicode_KIND(p))};
}

// A list of texts, or a bytemill.corpus.Batch.
struct HeldDocuments : Documents {
  explicit HeldDocuments(nb::handle source, size_t threads = 1) {
    if (PyList_Check(source.ptr())) {
      hold_list(nb::borrow<nb::list>(source), threads);
      return;
    }
    const std::string_view data =
        view(nb::cast<Column<const uint8_t>>(kept_.emplace_back(source.attr("data"))));
    const auto starts = nb::cast<Column<const int64_t>>(source.attr("starts"));
    const auto ends = nb::cast<Column<const int64_t>>(source.attr("ends"));
    resumed = nb::cast<bool>(source.attr("resumed"));
    unfinished = nb::cast<bool>(source.attr("unfinished"));
    std::optional<Released> released;
    if (starts.size() > kMostDocumentsWithGil) released.emplace();
    texts.reserve(starts.size());
    for (size_t i = 0; i < starts.size(); ++i) {
      if (i >= ends.size() || starts(i) < 0 || starts(i) > ends(i) || size_t(ends(i)) > data.size()) {
        throw nb::value_error("a document lies outside its batch");
      }
      texts.push_back(data.substr(starts(i), ends(i) - starts(i)));
    }
  }

 private:
  // Getting the GIL back may take milliseconds, so it is kept while fewer characters than this are converted.
  static constexpr size_t kMostWithGil = 1 << 18, kMostDocumentsWithGil = 1 << 11;

  // The strings that are not ASCII are turned into UTF-8 together, on all the threads.
  void hold_list(const nb::list& list, size_t threads) {
    std::vector<WideText> wide;
    std::vector<size_t> indices;
    size_t characters = 0;
    for (nb::handle text : list) {
      if (const std::optional<WideText> wide_text = as_wide(text)) {
        kept_.push_back(nb::borrow(text));
        wide.push_back(*wide_text);
        characters += wide.back().length;
        indices.push_back(texts.size());
        texts.emplace_back();
      } else {
        texts.push_back(utf8_of(text, kept_.emplace_back()));
      }
    }
    if (wide.empty()) return;
    const auto convert = [&] { return to_utf8(wide, threads, converted_); };
    const std::vector<std::string_view> made = characters < kMostWithGil ? convert() : without_gil(convert);
    for (size_t i = 0; i < made.size(); ++i) texts[indices[i]] = made[i];
  }

  std::vector<nb::object> kept_;
  Buffer<char> converted_;
};

template <class... Arguments>
void set_error(const char* name, Arguments... arguments) {
  const nb::object type = nb::module_::import_("bytemill.errors").attr(name);
  PyErr_SetObject(type.ptr(), type(arguments...).ptr());
}

inline void set_unknown_letter(Place place, std::string_view letter) {
  set_error("UnknownLetterError", place.document, place.offset, nb::bytes(letter.data(), letter.size()));
}

// Runs `work`, and raises InvalidTextError for the first bad byte if it meets any.
auto naming_invalid_text(const Documents& documents, auto work) {
  try {
    return work();
  } catch (const InvalidText&) {
    const Place place = invalid_places(documents).at(0);
    set_error("InvalidTextError", place.document, place.offset);
    throw nb::python_error();
  }
}

void bind_chunks(nb::module_& module);
void bind_decoder(nb::module_& module);
void bind_encoder(nb::module_& module);
void bind_gpu(nb::module_& module);
void bind_mixing(nb::module_& module);
void bind_models(nb::module_& module);
void bind_tables(nb::module_& module);
void bind_prefixes(nb::module_& module);
void bind_records(nb::module_& module);
void bind_trainer(nb::module_& module);
void bind_vocabulary(nb::module_& module);

}  // namespace bytemill
