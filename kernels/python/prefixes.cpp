// Comparing two str objects where they lie, for the prefix cache.
#include <algorithm>
#include <cstdint>

#include "python/glue.hpp"

namespace bytemill {
namespace {

template <class Left, class Right>
size_t first_difference(const Left* left, const Right* right, size_t size) {
  // The compiler makes vector code of the inner loop, because it has no early exit.
  constexpr size_t kBlock = 256;
  size_t at = 0;
  for (; at + kBlock <= size; at += kBlock) {
    std::conditional_t<(sizeof(Left) > sizeof(Right)), Left, Right> differing_bits = 0;
    for (size_t i = 0; i < kBlock; ++i) differing_bits |= left[at + i] ^ right[at + i];
    if (differing_bits) break;
  }
  while (at < size && left[at] == right[at]) ++at;
  return at;
}

// Python stores a str with 1, 2 or 4 bytes for each character, as its widest character needs.
size_t with_characters(const nb::str& text, auto use) {
  PyObject* object = text.ptr();
  if (PyUnicode_KIND(object) == PyUnicode_1BYTE_KIND) return use(PyUnicode_1BYTE_DATA(object));
  if (PyUnicode_KIND(object) == PyUnicode_2BYTE_KIND) return use(PyUnicode_2BYTE_DATA(object));
  return use(PyUnicode_4BYTE_DATA(object));
}

size_t shared_prefix_length(nb::str left, nb::str right) {
  const size_t size = std::min(nb::len(left), nb::len(right));
  return with_characters(left, [&](const auto* left_characters) {
    return with_characters(right, [&](const auto* right_characters) {
      return first_difference(left_characters, right_characters, size);
    });
  });
}

}  // namespace
}  // namespace bytemill

void bytemill::bind_prefixes(nb::module_& m) { m.def("shared_prefix_length", &shared_prefix_length); }
