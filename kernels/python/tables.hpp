// The Structs of bytemill.compiler.tables, copied into those of the kernels.
#pragma once

#include <nanobind/stl/string.h>

#include "models/bpe.hpp"
#include "python/glue.hpp"
#include "text/pipeline.hpp"

namespace bytemill::tables {

template <class T>
T get(nb::handle table, const char* name) {
  return nb::cast<T>(table.attr(name));
}

inline std::string text(nb::handle bytes) {
  const auto held = nb::cast<nb::bytes>(bytes);
  return {held.c_str(), held.size()};
}

template <class T>
std::vector<T> array(nb::handle bytes) {
  const auto held = nb::cast<nb::bytes>(bytes);
  const T* first = static_cast<const T*>(held.data());
  return {first, first + held.size() / sizeof(T)};
}

template <class Read>
auto each(nb::handle tables, Read read) {
  std::vector<decltype(read(tables))> all;
  for (nb::handle table : tables) all.push_back(read(table));
  return all;
}

inline bool is(nb::handle table, std::string_view kind) { return Py_TYPE(table.ptr())->tp_name == kind; }

template <class T>
CodeTable<T> code_table(nb::handle t) {
  return {array<uint16_t>(t.attr("blocks")), array<T>(t.attr("values"))};
}

inline Matcher matcher(nb::handle t) {
  if (PyBytes_Check(t.ptr())) return {text(t)};
  if (is(t, "Automaton")) {
    return {Automaton{code_table<uint8_t>(t.attr("classes")), array<uint32_t>(t.attr("steps")),
                      get<uint32_t>(t, "width")}};
  }
  return {Backtracker([find = nb::object(t.attr("find"))](std::string_view text) {
    nb::gil_scoped_acquire held;
    return array<int64_t>(find(nb::bytes(text.data(), text.size())));
  })};
}

inline Rewrite rewrite(nb::handle t) {
  if (is(t, "CharMap")) {
    return CharMap{Rules(text(t.attr("triggers"))), code_table<CharMap::Entry>(t.attr("entries")),
                   array<uint32_t>(t.attr("expansions")), array<uint64_t>(t.attr("compositions"))};
  }
  if (is(t, "Prepend")) {
    return Prepend{text(t.attr("text")), get<bool>(t, "unless_present"), get<bool>(t, "only_at_start")};
  }
  if (is(t, "Replace")) return Replace{matcher(t.attr("matcher")), text(t.attr("content"))};
  return Strip{get<bool>(t, "left"), get<bool>(t, "right")};
}

inline std::variant<Split, Rewrite> step(nb::handle t) {
  if (!is(t, "Split")) return rewrite(t);
  return Split{matcher(t.attr("matcher")), get<uint8_t>(t, "joins"), get<uint8_t>(t, "drops")};
}

inline AddedTokens added_tokens(nb::handle t) {
  const auto token = [](nb::handle t) {
    return AddedTokens::Token{get<std::string>(t, "content"), get<uint32_t>(t, "id"),
                              get<bool>(t, "special"),        get<bool>(t, "lstrip"),
                              get<bool>(t, "rstrip"),         get<bool>(t, "single_word")};
  };
  return {each(t.attr("tokens"), token), Rules(text(t.attr("starts"))), get<bool>(t, "refused_hide")};
}

inline Pipeline pipeline(nb::handle t) {
  const std::string cuts = text(t.attr("cuts"));
  return {code_table<uint8_t>(t.attr("traits")), added_tokens(t.attr("raw_tokens")),
          each(t.attr("normalizers"), rewrite),  added_tokens(t.attr("normal_tokens")),
          each(t.attr("preparers"), rewrite),    cuts.empty() ? std::nullopt : std::optional(Rules(cuts)),
          each(t.attr("steps"), step),           get<size_t>(t, "margin")};
}

inline Model model(nb::handle t) {
  Model model{MergeTable(array<vocabulary::Merge>(t.attr("merges"))),
              get<bool>(t, "byte_level"),
              each(t.attr("units"), code_table<uint32_t>),
              array<uint32_t>(t.attr("fallback")),
              text(t.attr("prefix")),
              text(t.attr("suffix")),
              get<uint32_t>(t, "unknown"),
              get<bool>(t, "fuse_unknown"),
              {},
              array<uint64_t>(t.attr("atoms")),
              array<uint64_t>(t.attr("threats")),
              array<uint8_t>(t.attr("joins"))};
  for (auto [piece, id] : get<nb::dict>(t, "wholes")) model.wholes.add(text(piece), nb::cast<uint32_t>(id));
  return model;
}

}  // namespace bytemill::tables
