// The compiler's tables, copied into the kernels' own types. bytemill/runtime/native.py makes these calls.
#include "python/tables.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "text/alphabet.hpp"
#include "text/pipeline.hpp"

namespace bytemill {
namespace {

// nanobind cannot bind a variant as a class of its own.
struct Step {
  std::variant<Split, Rewrite> kind;
};

std::vector<Rewrite> rewrites(const std::vector<Step>& steps) {
  std::vector<Rewrite> all;
  for (const Step& step : steps) all.push_back(std::get<Rewrite>(step.kind));
  return all;
}

std::optional<Rules> rules_if_any(const Bytes& tables) {
  return tables.size() ? std::optional(Rules(view(tables))) : std::nullopt;
}

// `table` is a tables.Backtracker.
Matcher backtracker(nb::handle table) {
  return {Backtracker{.classes = code_table<uint16_t>(nb::cast<CodeTableBytes>(table.attr("classes"))),
                      .end_class = nb::cast<uint32_t>(table.attr("end_class")),
                      .sets = copy_as<uint8_t>(nb::cast<Bytes>(table.attr("sets"))),
                      .code = copy_as<Backtracker::Instruction>(nb::cast<Bytes>(table.attr("code"))),
                      .start = nb::cast<uint32_t>(table.attr("start")),
                      .slots = nb::cast<uint32_t>(table.attr("slots")),
                      .refers_back = nb::cast<bool>(table.attr("refers_back")),
                      .most_steps = nb::cast<uint64_t>(table.attr("most_steps")),
                      .name = nb::cast<std::string>(table.attr("name"))}};
}

void bind_matchers(nb::module_& module) {
  nb::class_<Matcher>(module, "Matcher")
      .def_static("literal", [](Bytes literal) { return Matcher{text_of(literal)}; })
      .def_static("automaton",
                  [](const CodeTableBytes& classes, Bytes steps, uint32_t width) {
                    return Matcher{Automaton{code_table<uint8_t>(classes), copy_as<uint32_t>(steps), width}};
                  })
      .def_static("over_alphabet", &over_alphabet)
      .def_static("backtracker", &backtracker)
      .def("find_all", [](const Matcher& self, Bytes text) {
        std::vector<int64_t> bounds;
        without_gil([&] {
          validate(view(text));
          self.each(view(text), [&](size_t start, size_t end) {
            bounds.insert(bounds.end(), {int64_t(start), int64_t(end)});
          });
        });
        return packed(bounds);
      });
}

// `graphemes` is an empty table for the way of sentencepiece.
Step charsmap(const CodeTableBytes& entries, Bytes edges, Bytes replacements, Bytes spellings, bool has_kept,
              const CodeTableBytes& graphemes, Bytes prefix) {
  Charsmap map{.entries = code_table<Charsmap::Entry>(entries),
               .edges = copy_as<uint64_t>(edges),
               .replacements = copy_as<Charsmap::Replacement>(replacements),
               .spellings = text_of(spellings),
               .has_kept = has_kept,
               .graphemes = std::nullopt,
               .prefix = text_of(prefix)};
  if (graphemes.first.size()) map.graphemes = Graphemes{code_table<Graphemes::Entry>(graphemes)};
  map.passes_ascii = std::none_of(&map.entries.values[' '], &map.entries.values['~' + 1],
                                  [](auto entry) { return entry.alerts; });
  return Step{std::move(map)};
}

void bind_steps(nb::module_& module) {
  nb::class_<Step>(module, "Step")
      .def_static("split", [](const Matcher& matcher, uint8_t joins,
                              uint8_t drops) { return Step{Split{matcher, joins, drops}}; })
      .def_static("char_map",
                  [](Bytes triggers, const CodeTableBytes& entries, Bytes expansions, Bytes compositions) {
                    return Step{CharMap{Rules(view(triggers)), code_table<CharMap::Entry>(entries),
                                        copy_as<uint32_t>(expansions), copy_as<uint64_t>(compositions)}};
                  })
      .def_static("charsmap", &charsmap)
      .def_static("translation",
                  [](const CodeTableBytes& entries, Bytes spellings, const std::vector<Step>& step_by_step) {
                    return Step{Translation{code_table<Translation::Entry>(entries), text_of(spellings),
                                            rewrites(step_by_step)}};
                  })
      .def_static("prepend",
                  [](Bytes text, bool unless_present, bool only_at_start) {
                    return Step{Prepend{text_of(text), unless_present, only_at_start}};
                  })
      .def_static("replace", [](const Matcher& matcher,
                                Bytes content) { return Step{Replace{matcher, text_of(content)}}; })
      .def_static("trim",
                  [](Bytes character, bool left, bool right, Bytes runs) {
                    return Step{Trim{text_of(character), left, right, rules_if_any(runs)}};
                  })
      .def_static("strip", [](bool left, bool right) { return Step{Strip{left, right}}; });
}

// (content, id, special, lstrip, rstrip, single_word) for each token, the rules for where one may start,
// and whether a special token that is not allowed still blocks those that overlap it.
using TokenFields = std::tuple<std::string, uint32_t, bool, bool, bool, bool>;
using AddedTokenTables = std::tuple<std::vector<TokenFields>, Bytes, bool, bool>;

AddedTokens added_tokens(const AddedTokenTables& tables) {
  const auto& [rows, starts, disallowed_block, longest_first] = tables;
  std::vector<AddedTokens::Token> tokens;
  for (const auto& [content, id, special, lstrip, rstrip, single_word] : rows) {
    tokens.push_back({content, id, special, lstrip, rstrip, single_word});
  }
  return {std::move(tokens), Rules(view(starts)), disallowed_block, longest_first};
}

void make_pipeline(Pipeline* self, const CodeTableBytes& traits, const AddedTokenTables& raw_tokens,
                   const std::vector<Step>& normalizers, const AddedTokenTables& normal_tokens,
                   const std::vector<Step>& before_cuts, Bytes cuts, const std::vector<Step>& steps,
                   size_t margin, bool chained, Bytes finer_cuts) {
  new (self) Pipeline{code_table<uint8_t>(traits),
                      added_tokens(raw_tokens),
                      rewrites(normalizers),
                      added_tokens(normal_tokens),
                      rewrites(before_cuts),
                      rules_if_any(cuts),
                      {},
                      margin,
                      chained,
                      rules_if_any(finer_cuts)};
  for (const Step& step : steps) self->steps.push_back(step.kind);
}

}  // namespace

void bind_tables(nb::module_& module) {
  bind_matchers(module);
  bind_steps(module);
  nb::class_<Pipeline>(module, "Pipeline")
      .def("__init__", &make_pipeline)
      .def_prop_ro("reach", &Pipeline::reach)
      .def("next_cut",
           [](const Pipeline& self, Bytes data, size_t start) {
             return without_gil([&] { return self.next_cut(view(data), start); });
           })
      .def("last_cut", [](const Pipeline& self,
                          Bytes data) { return without_gil([&] { return self.last_cut(view(data)); }); })
      .def("normalize", [](const Pipeline& self, std::string_view text) {
        return std::string(Walker(self).normalize({text}).bytes);
      });
}

}  // namespace bytemill
