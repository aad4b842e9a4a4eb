// The processor's part in encoding on a GPU: it stages a task's text, and makes ids of the results.
#pragma once

#include "encode/encoder.hpp"
#include "gpu/results.hpp"

namespace bytemill::gpu {

// The files of device/ and what they include, as one text for the GPU's compiler.
extern const char kDeviceSource[];

// Call its methods in the order in which they stand.
class Round {
 public:
  // `leftovers` encodes what the GPU does not. Its pipeline has only the cuts and the steps.
  Round(const Pipeline& pipeline, Encoder& leftovers, size_t id_width)
      : pipeline_(pipeline), leftovers_(leftovers), id_width_(id_width) {}

  // Checks the documents, finds their added tokens and normalizes them. Their passages go to `text`, and
  // those for which there is no room are encoded here. Returns how much of `text` is used.
  size_t stage(const Documents& documents, Place from, Place to, const Options& options, std::span<char> text,
               size_t most_passages);

  // How large the results are, by the `Totals` that they start with.
  size_t size_of(std::span<const char> results) const;
  // Encodes the segments that the GPU has left. The text and the results must last until `copy` returns.
  void take(std::span<const char> results);

  // Rounds claim their places in order, and then copy side by side.
  void claim(Output& output) { start_ = output.claim(size_, ends_); }
  void copy(Output& output) const;

 private:
  // An id that is not from the GPU, or the end of a text.
  struct Mark {
    static constexpr uint32_t kEndOfText = UINT32_MAX;
    uint32_t passages_before, id;
  };

  // Calls on_ids(span) and on_end(), in order.
  template <class OnIds, class OnEnd>
  void each_run(OnIds on_ids, OnEnd on_end) const;

  const Pipeline& pipeline_;
  Encoder& leftovers_;
  const size_t id_width_;

  const char* text_ = nullptr;
  std::vector<Mark> marks_;
  std::span<const Stop> stops_;
  const char* ids_ = nullptr;
  Output left_{4};  // a text for each segment that was left

  std::vector<int64_t> ends_;
  size_t size_ = 0, start_ = 0;
};

}  // namespace bytemill::gpu
