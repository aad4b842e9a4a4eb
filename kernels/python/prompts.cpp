#include "python/prompts.hpp"

#include <nanobind/stl/string.h>
#include <structmember.h>

#include "python/lists.hpp"

namespace bytemill {
namespace {

// A text up to this size has its UTF-8 and its ids in buffers that its thread keeps.
constexpr size_t kLongestPrompt = 1 << 20;

// A thread's buffer, taken out while it is used, since a signal handler may encode on this thread too.
class Taken : public Buffer<char> {
 public:
  explicit Taken(Buffer<char>& home) : Buffer(std::move(home)), home_(home) {}
  ~Taken() { home_ = std::move(*this); }

 private:
  Buffer<char>& home_;
};

// Makes arrays of uint32 through the table that NumPy gives to extensions, whose slots never change. So no
// header of NumPy is needed. With `np.frombuffer`, "Hello, world" took a quarter longer.
class IdArrays {
 public:
  static void prepare() {
    const nb::module_ numpy = nb::module_::import_("numpy");
    const bool is_first_series = nb::cast<std::string>(numpy.attr("__version__")).starts_with("1.");
    const nb::object api =
        nb::module_::import_(is_first_series ? "numpy.core.multiarray" : "numpy._core.multiarray")
            .attr("_ARRAY_API");
    void** const table = static_cast<void**>(PyCapsule_GetPointer(api.ptr(), nullptr));
    if (!table) throw nb::python_error();
    array_type_ = table[2];                              // PyArray_Type
    new_array_ = reinterpret_cast<NewArray>(table[94]);  // PyArray_NewFromDescr
    id_type_ = numpy.attr("dtype")("uint32").release().ptr();
  }

  static nb::object of(std::span<const uint32_t> ids) {
    struct Array {
      PyObject head;
      uint32_t* data;
    };
    const Py_ssize_t size = ids.size();
    PyObject* array = new_array_(array_type_, Py_NewRef(id_type_), 1, &size, nullptr, nullptr, 0, nullptr);
    if (!array) throw nb::python_error();
    std::ranges::copy(ids, reinterpret_cast<Array*>(array)->data);
    return nb::steal(array);
  }

 private:
  using NewArray = PyObject* (*)(void* type, PyObject* dtype, int dimensions, const Py_ssize_t* shape,
                                 const Py_ssize_t* strides, void* data, int flags, PyObject* base);
  static inline NewArray new_array_;
  static inline void* array_type_;
  static inline PyObject* id_type_;
};

nb::object as_result(std::span<const uint32_t> ids, bool as_list) {
  return as_list ? to_list(ids) : IdArrays::of(ids);
}

nb::object encode_alone(Encoder& encoder, std::string_view text, const Options& options, bool as_list) {
  Encoder::Lease worker(encoder);
  std::optional<Released> released;
  if (text.size() > kLongestWithGil) released.emplace();
  worker->add({text, 0, false, false, false}, options);
  worker->finish();
  released.reset();
  return as_result(worker->encoded.ids, as_list);
}

nb::object encode_shared(Encoder& encoder, std::string_view text, const Options& options, bool as_list,
                         size_t threads) {
  thread_local Buffer<char> kept;
  Taken buffer(kept);
  buffer.room(sizeof(uint32_t) * text.size());
  Output output(sizeof(uint32_t), {buffer.data(), buffer.capacity()});
  without_gil([&] { encoder.encode({{text}}, options, threads, output); });
  return as_result(output.ids(), as_list);
}

// A built-in method stands in front of `encode` and `encode_list`. It takes a call that has only a short
// text, touching no shared object, and passes on the rest. With GPT-2, "Hello, world" takes 238 ns through it
// and 486 ns through the Python method, and a prompt of 91 characters 367 ns and 627 ns.
//
// Python's own type of built-in method would break users' tests: `mock.patch.object(autospec=True)` passes
// `self` only to a Python function. So the class holds a `Front`, which is the built-in method when it is
// called or bound, and the Python function in every other respect.
template <bool kAsList>
struct Shortcut {
  struct Front {
    PyObject head;
    vectorcallfunc call;
  };

  static inline PyObject *method, *built_in;
  static inline Py_ssize_t slot;  // where a tokenizer keeps its Encoder or None; an Encoder stays there

  static PyObject* call(PyObject* self, PyObject* const* arguments, Py_ssize_t count, PyObject* names) {
    static const Options plain;
    auto* const place = reinterpret_cast<PyObject**>(reinterpret_cast<char*>(self) + slot);
    PyObject* const encoder = __atomic_load_n(place, __ATOMIC_ACQUIRE);
    if (count == 1 && !names && encoder && encoder != Py_None) {
      try {
        nb::object ids = encode_prompt(*nb::inst_ptr<Encoder>(encoder), arguments[0], plain, kAsList, 0);
        if (!ids.is_none()) return ids.release().ptr();
      } catch (nb::python_error& error) {
        error.restore();
        return nullptr;
      } catch (const std::exception&) {
        // The method meets the same error, and reports it.
      }
    }
    const nb::object bound = nb::steal(PyMethod_New(method, self));
    return bound ? PyObject_Vectorcall(bound.ptr(), arguments, count, names) : nullptr;
  }

  static PyObject* call_front(PyObject*, PyObject* const* arguments, size_t flags, PyObject* names) {
    const Py_ssize_t count = PyVectorcall_NARGS(flags);
    return count > 0 && PyObject_TypeCheck(arguments[0], PyDescr_TYPE(built_in))
               ? call(arguments[0], arguments + 1, count - 1, names)
               : PyObject_Vectorcall(method, arguments, flags, names);
  }

  static PyObject* bind_front(PyObject*, PyObject* self, PyObject* type) {
    return self ? Py_TYPE(built_in)->tp_descr_get(built_in, self, type) : Py_NewRef(method);
  }

  static PyObject* attribute_of_front(PyObject*, PyObject* name) { return PyObject_GetAttr(method, name); }

  static nb::object make_front() {
    static PyMemberDef members[] = {
        {"__vectorcalloffset__", T_PYSSIZET, offsetof(Front, call), READONLY, nullptr}, {}};
    PyType_Slot slots[] = {{Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                           {Py_tp_descr_get, reinterpret_cast<void*>(bind_front)},
                           {Py_tp_getattro, reinterpret_cast<void*>(attribute_of_front)},
                           {Py_tp_members, members},
                           {}};
    // With these flags, `tokenizer.encode(text)` makes no bound method.
    PyType_Spec spec{"bytemill._kernels.Shortcut", sizeof(Front), 0,
                     Py_TPFLAGS_DEFAULT | Py_TPFLAGS_METHOD_DESCRIPTOR | Py_TPFLAGS_HAVE_VECTORCALL |
                         Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                     slots};
    const nb::object type = nb::steal(PyType_FromSpec(&spec));
    PyObject* front = type ? PyType_GenericAlloc(reinterpret_cast<PyTypeObject*>(type.ptr()), 0) : nullptr;
    if (!front) throw nb::python_error();
    reinterpret_cast<Front*>(front)->call = call_front;
    Py_SET_REFCNT(front, kImmortal);
    return nb::steal(front);
  }

  static nb::object make(nb::handle wrapped, nb::handle member, const std::string& doc) {
    if (!Py_IS_TYPE(member.ptr(), &PyMemberDescr_Type)) throw nb::type_error("a slot is needed");
    method = wrapped.inc_ref().ptr();
    slot = reinterpret_cast<PyMemberDescrObject*>(member.ptr())->d_member->offset;
    static const std::string kept = doc;
    static PyMethodDef definition{kAsList ? "encode_list" : "encode",
                                  reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(call)),
                                  METH_FASTCALL | METH_KEYWORDS, kept.c_str()};
    built_in = PyDescr_NewMethod(PyDescr_TYPE(member.ptr()), &definition);
    if (!built_in) throw nb::python_error();
    return make_front();
  }
};

}  // namespace

nb::object encode_prompt(Encoder& encoder, nb::handle source, const Options& options, bool as_list,
                         size_t threads) {
  const Py_ssize_t length = PyObject_Length(source.ptr());
  if (length < 0) PyErr_Clear();
  const bool is_short = length < Py_ssize_t{3 * Encoder::kLeastTask};
  // With a limit, only the start of a long text should be turned into UTF-8.
  const size_t longest = options.limit == SIZE_MAX ? kLongestPrompt : 1 << 16;
  if (!is_short && (threads == 0 || size_t(length) > longest)) return nb::none();
  thread_local Buffer<char> kept;
  std::optional<Taken> converted;
  nb::object keep;
  const std::optional<WideText> wide = as_wide(source);
  const std::string_view text = wide ? to_utf8(*wide, converted.emplace(kept)) : utf8_of(source, keep);
  try {
    return threads > 1 && !is_short ? encode_shared(encoder, text, options, as_list, threads)
                                    : encode_alone(encoder, text, options, as_list);
  } catch (const InvalidText&) {
    return nb::none();
  } catch (const UnknownLetter&) {
    return nb::none();
  }
}

void bind_prompts(nb::module_& module) {
  IdArrays::prepare();
  module.def("encode_shortcut", &Shortcut<false>::make);
  module.def("encode_list_shortcut", &Shortcut<true>::make);
}

}  // namespace bytemill
