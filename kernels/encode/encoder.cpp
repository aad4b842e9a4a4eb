#include "encode/encoder.hpp"

#include <thread>

namespace bytemill {
namespace {

constexpr size_t kLargestTask = 256 << 10, kLargestPrompt = 3 << 20;

size_t size_of(const Documents& documents) {
  size_t bytes = 0;
  for (const std::string_view text : documents.texts) bytes += text.size();
  return bytes;
}

// Hands a chained model's carry from one task to the next. Tasks begin in order, so the wait is short.
class Relay {
 public:
  void give(Carry carry) {
    carry_ = carry;
    given_.store(true, std::memory_order_release);
  }

  Carry take() const {
    for (int tries = 0; !given_.load(std::memory_order_acquire); ++tries) {
      checkpoint();
      tries < 1000 ? std::this_thread::yield() : std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
    return carry_;
  }

 private:
  Carry carry_;
  std::atomic<bool> given_ = false;
};

}  // namespace

Encoder::Encoder(const Pipeline& pipeline, const Model& model, size_t id_limit, size_t cache_bytes,
                 std::optional<std::vector<uint8_t>> lengths, const Superwords* superwords)
    : pipeline_(pipeline),
      model_(model),
      superwords_(superwords),
      packing_(superwords ? kNoToken + 1 : id_limit, lengths && !superwords),
      lengths_(lengths.value_or(std::vector<uint8_t>())),
      cache_(cache_bytes),
      idle_(std::max(4u, std::thread::hardware_concurrency())) {}

Encoder::Lease::Lease(Encoder& encoder) : encoder_(encoder), worker_(encoder.idle_.take()) {
  if (worker_) return;
  worker_ = std::make_unique<Worker>(encoder.pipeline_, encoder.model_, encoder.superwords_, encoder.packing_,
                                     encoder.cache_, encoder.lengths_);
}

Encoder::Lease::~Lease() {
  if (const size_t number = worker_->table_number(); number > encoder_.latest_table_) [[unlikely]] {
    encoder_.latest_table_ = number;
    encoder_.idle_.each([](Worker& idle) { idle.rest(); });
  }
  if (std::uncaught_exceptions() > exceptions_ || !worker_->rest()) return;
  encoder_.idle_.keep(worker_);
}

std::vector<Place> Encoder::plan(const Documents& documents, size_t threads, bool whole_documents,
                                 Output& output) const {
  const size_t bytes = size_of(documents);
  const size_t task_size = std::clamp(threads == 1 ? bytes : bytes / threads / 16, kLeastTask, kLargestTask);
  std::vector<Place> places = pipeline_.plan(documents, task_size, whole_documents);
  if (!whole_documents && output.size() == 0 && places.size() > 2) output.reserve(bytes / 2);
  output.begin();
  return places;
}

// The caller takes its worker first and gives it back last, and so finds the same one, with its table still
// in this core's cache, at the next call.
void Encoder::run(size_t tasks, size_t threads, const std::function<void(Worker&, size_t)>& work) {
  const Lease own(*this);
  std::atomic<size_t> next = 0;
  run_workers(std::min(threads, tasks), [&](size_t thread) {
    std::optional<Lease> other;
    for (size_t task = next++; task < tasks; task = next++) {
      checkpoint();
      if (thread > 0 && !other) other.emplace(*this);
      work(thread > 0 ? **other : *own, task);
    }
  });
}

void Encoder::encode(const Documents& documents, const Options& options, size_t threads, Output& output) {
  const std::vector<Place> places = plan(documents, threads, options.limit != SIZE_MAX, output);
  std::vector<Relay> relays(pipeline_.chained ? places.size() : 0);
  const bool is_bulk = size_of(documents) > kLargestPrompt;
  const bool hands_on = pipeline_.chained && documents.unfinished;
  if (pipeline_.chained && documents.resumed) relays[0].give(output.carry.value());
  run(places.size() - 1, threads, [&](Worker& worker, size_t task) {
    const bool waits = pipeline_.chained && (places[task].offset > 0 || (task == 0 && documents.resumed));
    if (waits) worker.put_off_opening();
    if (is_bulk) worker.expect_bulk();
    each_part(documents, places[task], places[task + 1],
              [&](const Part& part) { worker.add(part, options); });
    worker.finish();
    if (waits) worker.settle_opening(relays[task].take());
    if (pipeline_.chained) relays[task + 1].give(worker.carried);
    if (hands_on && task + 2 == places.size()) {
      output.carry = worker.carried;
      worker.encoded.ends.push_back(worker.encoded.ids.size);
    }
    output.add(task, worker.encoded);
  });
}

void Encoder::locate(const Documents& documents, const Options& options, size_t threads, bool in_characters,
                     Output& ids, Output& spans, Output* words) {
  const std::vector<Place> places =
      plan(documents, threads, options.limit != SIZE_MAX || words || pipeline_.chained, ids);
  const size_t tasks = places.size() - 1;
  spans.reserve(2 * ids.capacity());
  spans.begin();
  if (words) words->begin();
  // For a task that starts inside a document, how many characters of it come before.
  std::vector<uint32_t> characters(tasks);
  for (size_t task = 1; in_characters && task < tasks; ++task) {
    const auto [document, offset] = places[task];
    const bool same = places[task - 1].document == document;
    const size_t start = same ? places[task - 1].offset : 0;
    characters[task] = same * characters[task - 1] +
                       count_characters(documents.texts[document].substr(start, offset - start));
  }
  run(tasks, threads, [&](Worker& worker, size_t task) {
    worker.span_options = {in_characters, words != nullptr};
    worker.characters_before = characters[task];
    each_part(documents, places[task], places[task + 1],
              [&](const Part& part) { worker.add(part, options); });
    worker.finish();
    ids.add(task, worker.encoded);
    spans.add(task, worker.spans);
    if (words) words->add(task, worker.words);
  });
}

}  // namespace bytemill
