// A compiled tokenizer. Any number of threads may call it at once.
#pragma once

#include "base/spares.hpp"
#include "encode/output.hpp"

namespace bytemill {

class Encoder {
 public:
  // The least text for which another thread is worth waking.
  static constexpr size_t kLeastTask = 4 << 10;

  // With `lengths`, which are those of `Locator`, it is an encoder for `locate`, and otherwise for `encode`.
  // `superwords` are a faster way to the model's ids. They give no `words`, and spans only if they have
  // bounds.
  Encoder(const Pipeline& pipeline, const Model& model, size_t id_limit, size_t cache_bytes,
          std::optional<std::vector<uint8_t>> lengths, const Superwords* superwords);
  Encoder(const Encoder&) = delete;

  void encode(const Documents& documents, const Options& options, size_t threads, Output& output);
  // Also a start and an end for each id, and with `words` the number of its piece.
  void locate(const Documents& documents, const Options& options, size_t threads, bool in_characters,
              Output& ids, Output& spans, Output* words);

  // A worker, which is kept for the next call unless an exception may have left it in the middle of a text.
  class Lease {
   public:
    explicit Lease(Encoder& encoder);
    Lease(const Lease&) = delete;
    ~Lease();
    Worker& operator*() const { return *worker_; }
    Worker* operator->() const { return worker_.get(); }

   private:
    Encoder& encoder_;
    std::unique_ptr<Worker> worker_;
    int exceptions_ = std::uncaught_exceptions();
  };

 private:
  void run(size_t tasks, size_t threads, const std::function<void(Worker&, size_t task)>& work);
  std::vector<Place> plan(const Documents& documents, size_t threads, bool whole_documents,
                          Output& output) const;

  const Pipeline& pipeline_;
  const Model& model_;
  const Superwords* superwords_;
  const Packing packing_;
  const std::vector<uint8_t> lengths_;
  Cache cache_;
  Spares<Worker> idle_;
  std::atomic<size_t> latest_table_ = 0;  // idle workers have let go of those before it
};

}  // namespace bytemill
