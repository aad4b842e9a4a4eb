// A compiled tokenizer. Any number of threads may call it at once.
#pragma once

#include "encode/output.hpp"

namespace bytemill {

class Encoder {
 public:
  // The least text for which another thread is worth starting.
  static constexpr size_t kLeastTask = 32 << 10;

  Encoder(const Pipeline& pipeline, const Model& model, size_t id_limit, size_t cache_bytes);
  Encoder(const Encoder&) = delete;

  void encode(const Documents& documents, const Options& options, size_t threads, Output& output);

  // A worker, which is kept for the next call unless an exception may have left it in the middle of a text.
  class Lease {
   public:
    explicit Lease(Encoder& encoder);
    Lease(const Lease&) = delete;
    ~Lease();
    Worker* operator->() const { return worker_.get(); }

   private:
    Encoder& encoder_;
    std::unique_ptr<Worker> worker_;
    int exceptions_ = std::uncaught_exceptions();
  };

 private:
  const Pipeline& pipeline_;
  const Model& model_;
  const Packing packing_;
  Cache cache_;
  std::vector<std::unique_ptr<Worker>> idle_;
};

}  // namespace bytemill
