#include "encode/encoder.hpp"

#include <thread>

#include "base/fork.hpp"

namespace bytemill {
namespace {

constexpr size_t kLargestTask = 256 << 10;

ForkSafeMutex leasing;

}  // namespace

Encoder::Encoder(const Pipeline& pipeline, const Model& model, size_t id_limit, size_t cache_bytes)
    : pipeline_(pipeline), model_(model), packing_(id_limit), cache_(cache_bytes) {
  // A lease ends in a destructor, which must not allocate.
  idle_.reserve(std::max(4u, std::thread::hardware_concurrency()));
}

Encoder::Lease::Lease(Encoder& encoder) : encoder_(encoder) {
  if (std::lock_guard lock(leasing); !encoder.idle_.empty()) {
    worker_ = std::move(encoder.idle_.back());
    encoder.idle_.pop_back();
    return;
  }
  worker_ = std::make_unique<Worker>(encoder.pipeline_, encoder.model_, encoder.packing_, encoder.cache_);
}

Encoder::Lease::~Lease() {
  if (std::uncaught_exceptions() > exceptions_ || !worker_->rest()) return;
  std::lock_guard lock(leasing);
  if (encoder_.idle_.size() < encoder_.idle_.capacity()) encoder_.idle_.push_back(std::move(worker_));
}

void Encoder::encode(const Documents& documents, const Options& options, size_t threads, Output& output) {
  size_t bytes = 0;
  for (const std::string_view text : documents.texts) bytes += text.size();
  const size_t task_size = std::clamp(bytes / threads / 4, kLeastTask, kLargestTask);
  const std::vector<Place> places = pipeline_.plan(documents, task_size, options.limit != SIZE_MAX);
  const size_t tasks = places.size() - 1;
  if (options.limit == SIZE_MAX && output.size() == 0 && tasks > 1) output.reserve(bytes / 2);
  output.begin();
  std::atomic<size_t> next = 0;
  run_workers(std::min(threads, tasks), [&](size_t) {
    Lease worker(*this);
    for (size_t task; (task = next++) < tasks;) {
      checkpoint();
      each_part(documents, places[task], places[task + 1],
                [&](const Part& part) { worker->add(part, options); });
      worker->finish();
      output.add(task, worker->encoded);
    }
  });
}

}  // namespace bytemill
