// Texts to the spans of their chunks.
#include "chunk/chunker.hpp"
#include "python/tables.hpp"

namespace bytemill {
namespace {

nb::object find_chunks(const BreakTables& tables, const Pipeline& pipeline, Encoder& encoder,
                       Encoder* unguarded, nb::handle source, size_t room, size_t overlap, size_t threads) {
  const HeldDocuments documents(source, threads);
  const std::vector<Chunks> all = naming_invalid_text(documents, [&] {
    // Getting the GIL back may take milliseconds, which one short text does not repay.
    std::optional<Released> released;
    if (documents.texts.size() != 1 || documents.texts[0].size() > Encoder::kLeastTask) released.emplace();
    return chunk_documents(tables, pipeline, encoder, unguarded, documents, {room, overlap}, threads);
  });
  if (!unguarded && std::ranges::any_of(all, &Chunks::spells_special)) return nb::none();
  std::vector<int64_t> bounds, offsets{0};
  nb::object unfit = nb::none();
  size_t counted_bytes = 0;
  for (const Chunks& chunks : all) {
    if (chunks.unfit) {
      unfit = nb::make_tuple(offsets.size() - 1, chunks.unfit->position, chunks.unfit->code,
                             chunks.unfit->tokens);
      break;
    }
    bounds.insert(bounds.end(), chunks.bounds.begin(), chunks.bounds.end());
    offsets.push_back(bounds.size() / 2);
    counted_bytes += chunks.counted_bytes;
  }
  return nb::make_tuple(packed(bounds), packed(offsets), unfit, counted_bytes);
}

}  // namespace
}  // namespace bytemill

void bytemill::bind_chunks(nb::module_& m) {
  nb::class_<BreakTables>(m, "Chunker")
      .def("__init__",
           [](BreakTables* self, const CodeTableBytes& roles, const CodeTableBytes& graphemes) {
             new (self) BreakTables{code_table<uint16_t>(roles), {code_table<Graphemes::Entry>(graphemes)}};
           })
      .def("chunk", &find_chunks, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg(),
           nb::arg());
}
