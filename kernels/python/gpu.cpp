// The processor's part in encoding on a GPU. bytemill/runtime/gpu/ makes these calls.
#include "gpu/round.hpp"
#include "python/glue.hpp"

namespace bytemill {
namespace {

// Documents, parted into a task for each round.
struct Tasks {
  Tasks(const Pipeline& pipeline, nb::handle source, size_t size, size_t threads)
      : documents(source, threads), places(without_gil([&] { return pipeline.plan(documents, size); })) {}

  const HeldDocuments documents;
  const std::vector<Place> places;
};

size_t stage_round(gpu::Round& round, const Tasks& tasks, size_t task, const Options& options,
                   Column<uint8_t> text, size_t most_passages) {
  const Place from = tasks.places.at(task), to = tasks.places.at(task + 1);
  const std::span room(reinterpret_cast<char*>(text.data()), text.size());
  return naming_invalid_text(tasks.documents, [&] {
    return without_gil([&] { return round.stage(tasks.documents, from, to, options, room, most_passages); });
  });
}

}  // namespace

void bind_gpu(nb::module_& module) {
  using gpu::Round;
  module.def("device_source", [] { return nb::str(gpu::kDeviceSource); });
  nb::class_<Tasks>(module, "Tasks")
      .def(nb::init<const Pipeline&, nb::handle, size_t, size_t>(), nb::keep_alive<1, 3>())
      .def("__len__", [](const Tasks& self) { return self.places.size() - 1; });
  nb::class_<Round>(module, "Round")
      .def(nb::init<const Pipeline&, Encoder&, size_t>(), nb::keep_alive<1, 2>(), nb::keep_alive<1, 3>())
      .def("stage", &stage_round)
      .def("size_of", [](const Round& self, Bytes results) { return self.size_of(view(results)); })
      .def("take", [](Round& self, Bytes results) { without_gil([&] { self.take(view(results)); }); })
      .def("claim", &Round::claim)
      .def("copy", [](const Round& self, Output& output) { without_gil([&] { self.copy(output); }); });
}

}  // namespace bytemill
