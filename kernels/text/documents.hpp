// A batch of documents, and searches over raw text.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace bytemill {

struct Documents {
  std::vector<std::string_view> texts;
  bool resumed = false;     // the first began in an earlier batch
  bool unfinished = false;  // the last goes on in a later batch
};

struct Place {
  size_t document;
  size_t offset;
};

// The first byte that is not UTF-8 in each document that has one.
std::vector<Place> invalid_places(const Documents& documents);

// The offsets of `needle`, which is not empty, from the left and without overlap.
std::vector<int64_t> find_all(std::string_view text, std::string_view needle);

}  // namespace bytemill
