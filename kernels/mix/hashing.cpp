#include "mix/hashing.hpp"

#include <stdexcept>

#include "mix/xxh3.hpp"

namespace bytemill {

void hash_documents(std::span<const uint32_t> ids, std::span<const int64_t> lengths, uint64_t seed,
                    uint64_t* hashes) {
  const Xxh3 hash(seed);
  for (const size_t length : lengths) {
    if (length > ids.size()) throw std::invalid_argument("a document lies outside the ids");
    *hashes++ = hash(ids.data(), 4 * length);
    ids = ids.subspan(length);
  }
}

}  // namespace bytemill
