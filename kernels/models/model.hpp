// All that the encoder knows of a model: it turns pieces into ids, each piece on its own.
#pragma once

#include <memory>
#include <span>

#include "base/memory.hpp"
#include "tables/pieces.hpp"
#include "text/text.hpp"

namespace bytemill {

// What a chained model carries from one piece of a passage to the next.
struct Carry {
  float sum = 0;
  bool after_unknown = false;
};

// It never changes, so all threads share one. Ids are below 2^21.
class Model {
 public:
  // One thread's use of the model. Pieces are valid UTF-8, are not empty, and last only for the call.
  class Session {
   public:
    virtual ~Session() = default;

    // A model may put off its work until `finish`, so as to do it for many pieces at once.
    virtual void add(std::string_view piece) = 0;
    virtual void add_all(const Pieces& pieces) {
      for (const Pieces::Piece& piece : pieces.list) add(pieces[piece]);
    }
    // Appends the ids of the pieces added since the last call, and to `counts` how many each of them has.
    virtual void finish(Ids& ids, Buffer<uint32_t>& counts) = 0;

    // Appends the ids of one piece, and for each id the bytes of the piece that it stands for. No added
    // piece may be waiting.
    virtual void trace(std::string_view piece, Ids& ids, std::vector<Range>& ranges) = 0;

    // Where the pipeline is chained or has finer cuts, `finish` gives provisional ids, which may be cached.
    // This takes them in the order of their passage, and appends the final ones. Unless they end with
    // `whole_pieces`, it may leave the last of them for the next call.
    virtual void settle(Ids& /*provisional*/, bool /*whole_pieces*/, Carry&, Ids& /*ids*/) {}

    // The bytes of its buffers. A session that a long piece has made large is not kept.
    virtual size_t held() const = 0;
  };

  virtual ~Model() = default;
  virtual std::unique_ptr<Session> session() const = 0;
};

}  // namespace bytemill
