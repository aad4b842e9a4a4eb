// A way to make each kind of model from its tables.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include "models/bpe.hpp"
#include "models/respelling.hpp"
#include "models/superwords.hpp"
#include "models/unigram_chain.hpp"
#include "models/unigram_parts.hpp"
#include "models/word_level.hpp"
#include "models/word_piece.hpp"
#include "python/tables.hpp"

using namespace nb::literals;

namespace bytemill {
namespace {

// The pieces' bytes, their bounds, and their ids.
using WholePieceTables = std::tuple<Bytes, Bytes, Bytes>;
// The sorted ids of the tokens that no text may match.
using Hidden = std::vector<uint32_t>;
// An id, and the fields of its Respelling.
using RespellingRow = std::tuple<uint32_t, std::vector<std::pair<uint32_t, size_t>>, Bytes>;

std::unique_ptr<Model> bpe(Bytes merges, bool byte_level, const std::vector<CodeTableBytes>& letters,
                           Bytes fallback, Bytes prefix, Bytes suffix, uint32_t unknown, bool fuse_unknown,
                           bool drops, const WholePieceTables& whole_pieces, Bytes pairs, Bytes early_ids,
                           Bytes characters, Bytes neighbour_kinds, Bytes joins, const Hidden& hidden,
                           const std::vector<RespellingRow>& respellings) {
  BpeTables tables{.merges = MergeTable::restore(view(merges)),
                   .byte_level = byte_level,
                   .letters = {},
                   .fallback = copy_as<uint32_t>(fallback),
                   .prefix = text_of(prefix),
                   .suffix = text_of(suffix),
                   .unknown = unknown,
                   .fuse_unknown = fuse_unknown,
                   .drops = drops,
                   .whole_pieces = {},
                   .head_start = {copy_as<HeadStart::BytePair>(pairs), copy_as<uint32_t>(early_ids),
                                  copy_as<uint64_t>(characters), copy_as<uint64_t>(neighbour_kinds)},
                   .joins = copy_as<uint8_t>(joins)};
  for (const CodeTableBytes& table : letters) tables.letters.push_back(code_table<uint32_t>(table));
  const auto& [data, bound_data, id_data] = whole_pieces;
  const std::vector<uint32_t> bounds = copy_as<uint32_t>(bound_data), ids = copy_as<uint32_t>(id_data);
  const vocabulary::Tokens pieces{view(data), bounds};
  for (uint32_t i = 0; i < ids.size(); ++i) {
    if (!std::ranges::binary_search(hidden, ids[i])) tables.whole_pieces.emplace_back(pieces[i], ids[i]);
  }
  std::unique_ptr<Model> model = make_bpe(std::move(tables));
  if (respellings.empty()) return model;
  std::unordered_map<uint32_t, Respelling> by_id;
  for (const auto& [id, parts, only_text] : respellings) by_id[id] = {parts, text_of(only_text)};
  return make_respelling(std::move(model), std::move(by_id));
}

// The tokens' bytes, their bounds, and whether the model is byte-level.
using TokenTables = std::tuple<Bytes, Bytes, bool>;

Trie trie(const TokenTables& tokens, const Hidden& hidden) {
  const auto& [data, bounds, byte_level] = tokens;
  return Trie({view(data), copy_as<uint32_t>(bounds)}, byte_level, hidden);
}

std::unique_ptr<Model> word_level(const TokenTables& tokens, uint32_t unknown, const Hidden& hidden) {
  return make_word_level(trie(tokens, hidden), unknown);
}

std::unique_ptr<Model> word_piece(const TokenTables& tokens, Bytes prefix, uint32_t unknown,
                                  size_t longest_word, const Hidden& hidden) {
  return make_word_piece({trie(tokens, hidden), text_of(prefix), unknown, longest_word});
}

// With `joins` the model is chained, and with a `mark` it takes the parts of words.
std::unique_ptr<Model> unigram(const TokenTables& tokens, Bytes scores, uint32_t unknown,
                               double unknown_score, Bytes fallback, bool sentencepiece, Bytes joins,
                               Bytes mark, const Hidden& hidden) {
  UnigramTables tables{trie(tokens, hidden), copy_as<double>(scores),     unknown,
                       unknown_score,        copy_as<uint32_t>(fallback), sentencepiece};
  if (joins.size() == 0 && mark.size() == 0) return make_unigram(std::move(tables));
  ProvisionalTables provisional(std::move(tables), text_of(std::get<0>(tokens)),
                                copy_as<uint32_t>(std::get<1>(tokens)));
  if (mark.size() > 0) return make_unigram_of_parts(std::move(provisional), text_of(mark));
  return make_chained_unigram(std::move(provisional), copy_as<uint8_t>(joins));
}

}  // namespace

void bind_models(nb::module_& module) {
  nb::class_<Model>(module, "Model")
      .def_static("word_level", &word_level)
      .def_static("word_piece", &word_piece)
      .def_static("unigram", &unigram)
      .def_static("bpe", &bpe, "merges"_a, "byte_level"_a, "letters"_a, "fallback"_a, "prefix"_a, "suffix"_a,
                  "unknown"_a, "fuse_unknown"_a, "drops"_a, "whole_pieces"_a, "pairs"_a, "early_ids"_a,
                  "characters"_a, "neighbour_kinds"_a, "joins"_a, "hidden"_a, "respellings"_a);
  nb::class_<Superwords>(module, "Superwords")
      .def(
          "__init__",
          [](Superwords* self, const Pipeline& words, const Matcher& matcher, const Model& early, Bytes late,
             Bytes links, Bytes bounds) {
            new (self) Superwords(words, matcher, early, MergeTable::restore(view(late)),
                                  copy_as<uint32_t>(links), copy_as<uint32_t>(bounds));
          },
          nb::keep_alive<1, 2>(), nb::keep_alive<1, 4>());
}

}  // namespace bytemill
