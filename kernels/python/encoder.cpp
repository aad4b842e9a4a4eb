// Texts to ids.
#include "encode/encoder.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "python/lists.hpp"
#include "python/prompts.hpp"
#include "python/tables.hpp"
#include "simd/loops.hpp"

using namespace nb::literals;

namespace bytemill {
namespace {

// Raises UnknownLetterError for the first document that has such a letter, whichever thread met one.
void name_unknown_letter(Encoder& encoder, const Documents& documents, const Options& options) {
  size_t index = 0;
  try {
    const Released released;
    for (; index < documents.texts.size(); ++index) {
      const Encoder::Lease worker(encoder);
      worker->add({documents.texts[index], 0, index == 0 && documents.resumed, false, false}, options);
      worker->finish();
    }
  } catch (const UnknownLetter& error) {
    const size_t offset = documents.texts[index].find(error.letter);  // None, if a normalizer made it.
    set_unknown_letter({index, offset == std::string_view::npos ? 0 : offset}, error.letter);
    throw nb::python_error();
  }
}

// Runs `work` on the documents, without the GIL unless they are one short text, and names their faults.
void run_on(Encoder& encoder, const Documents& documents, const Options& options, auto work) {
  naming_invalid_text(documents, [&] {
    try {
      std::optional<Released> released;
      if (documents.texts.size() != 1 || documents.texts[0].size() > kLongestWithGil) released.emplace();
      work();
    } catch (const UnknownLetter&) {
      name_unknown_letter(encoder, documents, options);
      throw;
    }
  });
}

void encode(Encoder& encoder, nb::handle source, const Options& options, size_t threads, Output& output) {
  const HeldDocuments documents(source, threads);
  run_on(encoder, documents, options, [&] { encoder.encode(documents, options, threads, output); });
}

// Returns whether some document is so long that a span may not fit 31 bits.
bool locate(Encoder& encoder, nb::handle source, const Options& options, size_t threads, bool in_characters,
            Output& ids, Output& spans, Output* words) {
  const HeldDocuments documents(source, threads);
  run_on(encoder, documents, options,
         [&] { encoder.locate(documents, options, threads, in_characters, ids, spans, words); });
  return std::ranges::any_of(documents.texts, [](std::string_view text) { return text.size() > INT32_MAX; });
}

nb::object take_ids(Output& output) {
  if (output.is_lent()) return nb::none();
  // Copying a few ids is quicker than making an array that owns them.
  if (output.bytes().size() <= 4096) return packed(output.bytes());
  return to_numpy(output.take_ids(), [](void* p) noexcept {
    Output::recycle(std::unique_ptr<Buffer<char>>(static_cast<Buffer<char>*>(p)));
  });
}

nb::tuple pack(nb::handle source) {
  const HeldDocuments documents(source);
  std::vector<int64_t> bounds{0};
  Buffer<char> data;
  without_gil([&] {
    for (const std::string_view text : documents.texts) bounds.push_back(bounds.back() + text.size());
    data.set_capacity(bounds.back());
    for (const std::string_view text : documents.texts) data.append(text.data(), text.size());
  });
  return nb::make_tuple(to_numpy(std::move(data)), to_numpy(std::move(bounds)));
}

void add_uses(Column<const uint32_t> ids, Column<int64_t> uses) {
  without_gil([&] { count_uses({ids.data(), ids.size()}, {uses.data(), uses.size()}); });
}

}  // namespace
}  // namespace bytemill

void bytemill::bind_encoder(nb::module_& m) {
  using Stretch = std::tuple<size_t, bool, std::vector<uint32_t>>;

  m.def("instruction_set", [] { return loops().name; });
  bind_lists(m);
  bind_prompts(m);
  m.def("pack", &pack);
  m.def("add_uses", &add_uses, "ids"_a, "uses"_a.noconvert());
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
             std::vector<uint32_t> after, std::optional<size_t> limit, bool unguarded) {
            new (self) Options{{}, std::move(before), std::move(after), limit.value_or(SIZE_MAX), unguarded};
            for (auto& [end, all, ids] : stretches)
              self->specials.stretches.push_back({end, all, std::move(ids)});
          },
          "stretches"_a, "before"_a, "after"_a, "limit"_a.none(), "unguarded"_a = false)
      .def_ro("unguarded", &Options::unguarded)
      .def_prop_ro("limited", [](const Options& self) { return self.limit != SIZE_MAX; });

  nb::class_<Carry>(m, "Carry");
  nb::class_<Output>(m, "Output")
      .def(nb::init<size_t>())
      .def(
          "__init__",
          [](Output* self, size_t width, Column<uint8_t> lent) {
            new (self) Output(width, {reinterpret_cast<char*>(lent.data()), lent.size()});
          },
          nb::keep_alive<1, 3>())
      .def_prop_rw(
          "carry", [](const Output& self) { return self.carry; },
          [](Output& self, Carry carry) { self.carry = carry; })
      .def("__len__", &Output::size)
      .def("reserve", &Output::reserve)
      .def("rewind", &Output::rewind)
      .def("keep", &Output::keep)
      .def("claim",
           [](Output& self, size_t ids, Column<const int64_t> ends) {
             return without_gil([&] { return self.claim(ids, {ends.data(), ends.size()}); });
           })
      .def("fill",
           [](Output& self, size_t start, Column<const uint32_t> ids) {
             without_gil([&] { self.fill(start, {ids.data(), ids.size()}); });
           })
      .def("take_offsets", [](Output& self) { return to_numpy(std::exchange(self.offsets, {0})); })
      .def("take_ids", &take_ids);

  nb::class_<Encoder>(m, "Encoder")
      .def(
          "__init__",
          [](Encoder* self, const Pipeline& pipeline, const Model& model, size_t id_limit, size_t cache_bytes,
             std::optional<Bytes> lengths, const Superwords* superwords) {
            new (self)
                Encoder(pipeline, model, id_limit, cache_bytes,
                        lengths ? std::optional(copy_as<uint8_t>(*lengths)) : std::nullopt, superwords);
          },
          "pipeline"_a, "model"_a, "id_limit"_a, "cache_bytes"_a, "lengths"_a.none(),
          "superwords"_a.none() = nb::none(), nb::keep_alive<1, 2>(), nb::keep_alive<1, 3>(),
          nb::keep_alive<1, 7>())
      .def("encode_prompt", &encode_prompt, nb::arg().none(), nb::arg(), nb::arg(), nb::arg())
      .def("encode", &encode)
      .def("locate", &locate, "documents"_a, "options"_a, "threads"_a, "in_characters"_a, "ids"_a, "spans"_a,
           "words"_a.none());
}
