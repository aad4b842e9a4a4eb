// Texts to the spans of their chunks.
#include "chunk/chunker.hpp"
#include "chunk/json_rows.hpp"
#include "python/tables.hpp"

namespace bytemill {
namespace {

// The chunks of all the documents, up to the first that has an unfit character.
struct AllChunks : Chunks {
  std::vector<int64_t> offsets{0};  // where each document's chunks start

  explicit AllChunks(const std::vector<Chunks>& all) {
    spells_special = std::ranges::any_of(all, &Chunks::spells_special);
    for (const Chunks& chunks : all) {
      if ((unfit = chunks.unfit)) return;
      bounds.insert(bounds.end(), chunks.bounds.begin(), chunks.bounds.end());
      bytes.insert(bytes.end(), chunks.bytes.begin(), chunks.bytes.end());
      offsets.push_back(bounds.size() / 2);
      counted_bytes += chunks.counted_bytes;
    }
  }
};

nb::object find_chunks(const BreakTables& tables, const Pipeline& pipeline, Encoder& encoder,
                       Encoder* unguarded, nb::handle source, size_t room, size_t overlap, size_t threads) {
  const HeldDocuments documents(source, threads);
  AllChunks all = naming_invalid_text(documents, [&] {
    // Getting the GIL back may take milliseconds, which one short text does not repay.
    std::optional<Released> released;
    if (documents.texts.size() != 1 || documents.texts[0].size() > Encoder::kLeastTask) released.emplace();
    return AllChunks(
        chunk_documents(tables, pipeline, encoder, unguarded, documents, {room, overlap}, threads));
  });
  if (!unguarded && all.spells_special) return nb::none();
  nb::object unfit = nb::none();
  if (all.unfit) {
    unfit = nb::make_tuple(all.offsets.size() - 1, all.unfit->position, all.unfit->code, all.unfit->tokens);
  }
  return nb::make_tuple(packed(all.bounds), packed(all.bytes), packed(all.offsets), unfit, all.counted_bytes);
}

nb::object rows_as_json(nb::handle sources, Column<const int64_t> records, Column<const int64_t> spans,
                        nb::handle texts) {
  const HeldDocuments names(sources), chunks(texts);
  const size_t rows = chunks.texts.size();
  if (names.texts.size() != rows || records.size() != rows || spans.size() != 2 * rows) {
    throw nb::value_error("the columns differ in length");
  }
  Buffer<char> lines = without_gil([&] { return json_rows(names, records.data(), spans.data(), chunks); });
  // Giving megabytes back to the system takes a millisecond.
  return to_numpy(std::move(lines), [](void* p) noexcept { without_gil([&] { delete_buffer<char>(p); }); });
}

}  // namespace
}  // namespace bytemill

void bytemill::bind_chunks(nb::module_& m) {
  m.def("json_rows", &rows_as_json);
  nb::class_<BreakTables>(m, "Chunker")
      .def("__init__",
           [](BreakTables* self, const CodeTableBytes& roles, const CodeTableBytes& graphemes) {
             new (self) BreakTables{code_table<uint16_t>(roles), {code_table<Graphemes::Entry>(graphemes)}};
           })
      .def("chunk", &find_chunks, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg(),
           nb::arg());
}
