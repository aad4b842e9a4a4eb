// From a document to its pieces: the front half that encoding and training share.
#pragma once

#include <optional>

#include "text/added_tokens.hpp"
#include "text/documents.hpp"
#include "text/rewrite.hpp"
#include "text/validation.hpp"

namespace bytemill {

// Added tokens part a document into passages, and `steps` part a passage into pieces.
struct Pipeline {
  Traits traits;
  AddedTokens raw_tokens;
  std::vector<Rewrite> normalizers;
  AddedTokens normal_tokens;
  std::vector<Rewrite> before_cuts;
  // Where a rule matches at i in a passage, `steps` make the same of it if it is first cut at i + 1, or with
  // a late rule at i + 2.
  std::optional<Rules> cuts;
  std::vector<std::variant<Split, Rewrite>> steps;
  size_t margin;  // how many characters on each side of a cut in raw text no rewrite may touch
  // The model is chained: the ids after a cut depend on the text before it (see models/unigram_chain.hpp).
  // Then only the encoder can use the cuts, and `next_cut` reports none. `last_cut` is for a caller that
  // encodes the parts in turn, and hands on their carry.
  bool chained;
  // These also cut inside words, for the tiles of a model that can settle their parts
  // (models/unigram_parts.hpp).
  std::optional<Rules> finer_cuts;

  // Whether a segment is a later part of a word. A passage that starts like one gets a space in front.
  bool is_later_part(std::string_view segment) const {
    const uint8_t* p = bytes_of(segment);
    return finer_cuts && p[0] > ' ' && p[0] <= '~' && (segment.size() == 1 || p[1] < 0x80);
  }

  // Cuts in a raw document, which need not be valid. A place is judged by the `reach` bytes on each side of
  // it, and one with fewer is no cut.
  size_t reach() const;
  std::optional<size_t> next_cut(std::string_view text, size_t from) const {
    return chained ? std::nullopt : next_cut_in_chain(text, from);
  }
  std::optional<size_t> next_cut_in_chain(std::string_view text, size_t from) const;
  std::optional<size_t> last_cut(std::string_view text) const;

  // Whether the offsets in a passage are right only if it is traced whole. Rules are the first step, if any.
  bool traces_whole(const Text& passage) const {
    const Charsmap* map = steps.empty() ? nullptr : std::get_if<Charsmap>(std::get_if<Rewrite>(&steps[0]));
    return map && shifts_offsets(*map, passage);
  }

  // Where to start each task, so that they have about `size` bytes, and then where the last one ends.
  std::vector<Place> plan(const Documents& documents, size_t size, bool whole_documents = false) const;
};

// A document, or the stretch between two of its cuts.
struct Part {
  std::string_view bytes;
  size_t base;  // where it starts in the text that the caller gave
  bool resumed, unfinished;
  bool last;  // of the text that the caller gave
};

template <class Found>
void each_part(const Documents& documents, Place from, Place to, Found found) {
  for (size_t index = from.document; index < to.document + (to.offset > 0); ++index) {
    const std::string_view text = documents.texts[index];
    const size_t start = index == from.document ? from.offset : 0;
    const bool last = index < to.document;
    found(Part{text.substr(start, last ? text.npos : to.offset - start), start,
               start > 0 || (index == 0 && documents.resumed),
               !last || (index + 1 == documents.texts.size() && documents.unfinished), last});
  }
}

// Takes texts through a pipeline. It holds the rewritten ones, so each thread needs its own.
class Walker {
 public:
  explicit Walker(const Pipeline& pipeline)
      : pipeline_(pipeline),
        drafts_(pipeline.normalizers.size() + pipeline.before_cuts.size() + pipeline.steps.size()) {}

  const Pipeline& pipeline() const { return pipeline_; }

  // Checks that `part` is UTF-8, and calls on_token(id, origin) and on_passage(Text) in order.
  template <class OnToken, class OnPassage>
  void passages(const Part& part, const AllowedSpecials& specials, bool traced, OnToken on_token,
                OnPassage on_passage) {
    validate(part.bytes);
    const Pipeline& p = pipeline_;
    const Text whole{part.bytes,   part.resumed ? 0u : 1u,
                     part.resumed, traced || specials.stretches.size() > 1,
                     nullptr,      part.base};
    p.raw_tokens.each(whole, specials, p.traits, on_token, [&](const Text& raw) {
      p.normal_tokens.each(normalize(raw), specials, p.traits, on_token, [&](const Text& normal) {
        on_passage(apply_all(p.before_cuts, normal, p.steps.size() + p.normalizers.size()));
      });
    });
  }

  Text normalize(const Text& text) { return apply_all(pipeline_.normalizers, text, pipeline_.steps.size()); }

  // Calls on_piece(Text) for the pieces of a passage or a segment.
  template <class OnPiece>
  void pieces(const Text& text, const OnPiece& on_piece, size_t step = 0) {
    const auto& steps = pipeline_.steps;
    if (text.size() == 0) return;
    if (step == steps.size()) return on_piece(text);
    if (const Split* split = std::get_if<Split>(&steps[step])) {
      split->each(text.bytes, [&](size_t start, size_t end) {
        if (step + 1 == steps.size()) return on_piece(text.slice(start, end));
        pieces(text.slice(start, end), on_piece, step + 1);
      });
    } else {
      pieces(apply(std::get<Rewrite>(steps[step]), text, pipeline_.traits, drafts_[step]), on_piece,
             step + 1);
    }
  }

  // Calls on_piece(std::string_view) for the pieces of a segment. Without cuts, each segment is one piece.
  template <class OnPiece>
  void segment_pieces(std::string_view segment, const OnPiece& on_piece) {
    if (!pipeline_.cuts) return on_piece(segment);
    pieces({.bytes = segment, .resumed = pipeline_.is_later_part(segment)},
           [&](const Text& piece) { on_piece(piece.bytes); });
  }

  // The bytes held for rewritten texts.
  size_t held() const {
    size_t bytes = 0;
    for (const Draft& draft : drafts_)
      bytes += draft.bytes.capacity() + draft.origins.capacity() * sizeof(Range);
    return bytes;
  }

 private:
  Text apply_all(const std::vector<Rewrite>& rewrites, Text text, size_t first_draft) {
    for (const Rewrite& rewrite : rewrites)
      text = apply(rewrite, text, pipeline_.traits, drafts_[first_draft++]);
    return text;
  }

  const Pipeline& pipeline_;
  std::vector<Draft> drafts_;  // for the steps, the normalizers and the before_cuts
};

}  // namespace bytemill
