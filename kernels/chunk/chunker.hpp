// Cutting documents into chunks that fit a limit. docs/chunking.md has the rules.
#pragma once

#include "chunk/breaks.hpp"
#include "encode/encoder.hpp"

namespace bytemill {

struct ChunkSize {
  size_t room;     // the most tokens of a chunk
  size_t overlap;  // the most that neighbours share, which is less
};

// A character that has more tokens than a chunk has room for.
struct Unfit {
  size_t position;
  uint32_t code;
  size_t tokens;
};

// Of one document. Positions are in characters.
struct Chunks {
  std::vector<int64_t> bounds;  // a start and an end for each
  std::vector<int64_t> bytes;   // the same in bytes
  std::optional<Unfit> unfit;   // with this, `bounds` is not complete
  size_t counted_bytes = 0;     // of all the candidates that were counted, which must stay linear in the text
  bool spells_special = false;
};

// `encoder` is one for offsets, over `pipeline`. A thread takes a whole document at a time.
// Without `unguarded`, the chunks of a document that spells a special token fit only if that stays text.
std::vector<Chunks> chunk_documents(const BreakTables& tables, const Pipeline& pipeline, Encoder& encoder,
                                    Encoder* unguarded, const Documents& documents, ChunkSize size,
                                    size_t threads);

}  // namespace bytemill
