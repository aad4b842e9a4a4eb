// Flat arrays, which the compiler hands over as bytes.
#pragma once

#include <nanobind/stl/pair.h>

#include "python/glue.hpp"
#include "tables/code_table.hpp"

namespace bytemill {

inline std::string text_of(const Bytes& bytes) { return std::string(view(bytes)); }

template <class T>
std::vector<T> copy_as(const Bytes& bytes) {
  std::vector<T> values;
  values.reserve(bytes.size() / sizeof(T));
  populate(values.data(), values.capacity() * sizeof(T));
  values.resize(bytes.size() / sizeof(T));
  std::copy_n(bytes.data(), values.size() * sizeof(T), reinterpret_cast<uint8_t*>(values.data()));
  return values;
}

using CodeTableBytes = std::pair<Bytes, Bytes>;

template <class T>
CodeTable<T> code_table(const CodeTableBytes& table) {
  return {copy_as<uint16_t>(table.first), copy_as<T>(table.second)};
}

}  // namespace bytemill
