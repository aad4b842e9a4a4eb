// Provisional ids: Unigram's tokens for a part of a piece, before the text around it is known.
//
// They are cached like any ids, and they spell the text, so that it can be searched again. An unknown letter
// is spelled with an id for each of its bytes. unigram_chain.hpp and unigram_parts.hpp make and settle them.
#pragma once

#include "models/unigram.hpp"

namespace bytemill {

class ProvisionalTables : public UnigramTables {
 public:
  // The tokens are laid out as in `vocabulary::Tokens`.
  ProvisionalTables(UnigramTables tables, std::string token_data, std::vector<uint32_t> token_bounds)
      : UnigramTables(std::move(tables)),
        first_unknown(scores.size() - 1),
        first_unsettled(first_unknown + 256),
        data_(std::move(token_data)),
        bounds_(std::move(token_bounds)) {
    for (uint32_t index = 0; index < 512; ++index) {
      data_.push_back(char(index));
      bounds_.push_back(data_.size());
    }
    for (const double score : scores) largest_score = std::max(largest_score, std::abs(score));
  }

  std::string_view spelling(uint32_t id) const { return vocabulary::Tokens{data_, bounds_}[id]; }

  static void append_bytes(std::string_view text, uint32_t first_id, Ids& ids) {
    uint32_t* out = ids.room(text.size());
    for (const uint8_t byte : text) *out++ = first_id + byte;
    ids.set_end(out);
  }

  // An unknown byte becomes its own token. In a model without those, each run becomes one unknown token.
  void append_final(std::span<const uint32_t> settled, Carry& carry, Ids& ids) const {
    uint32_t* out = ids.room(settled.size());
    const uint32_t first = first_unknown, run_id = unknown;
    bool in_run = carry.after_unknown;
    if (fallback.empty()) {
      for (const uint32_t id : settled) {
        const bool is_unknown = id >= first;
        *out = is_unknown ? run_id : id;
        out += !(is_unknown & in_run);
        in_run = is_unknown;
      }
    } else {
      for (const uint32_t id : settled) *out++ = id < first ? id : fallback[id - first];
    }
    carry.after_unknown = in_run;
    ids.set_end(out);
  }

  // The 512 ids after the model's own are bytes: of unknown letters, and then of text that is not settled.
  const uint32_t first_unknown, first_unsettled;
  double largest_score = 0;  // without its sign

 private:
  std::string data_;
  std::vector<uint32_t> bounds_;
};

}  // namespace bytemill
