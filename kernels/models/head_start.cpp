#include "models/head_start.hpp"

#include "base/utf8.hpp"
#include "tables/merge_table.hpp"

namespace bytemill {

// Nothing here branches on where a word ends or on whether a pair is safe, which no processor could predict.
void HeadStart::append(std::string_view text, Ids& symbols, std::span<uint32_t> ends) const {
  const BytePair* const table = pairs.data();
  const uint32_t* const id_of = ids.data();
  const uint64_t *const entries = characters.data(), *const kinds = neighbour_kinds.data();
  const uint8_t *const start = bytes_of(text), *const stop = start + text.size();
  symbols.room(text.size());
  uint32_t *const out = symbols.data(), *end = ends.data();
  size_t size = symbols.size;
  uint32_t left_limit = UINT16_MAX;
  bool taken = false;  // this byte is the second of a pair
  for (const uint8_t* p = start; p < stop; ++p) {
    if (*p >> 4 == 0xE) {
      // A run of such characters has a loop of its own, which takes the ends of words in its stride.
      const uint8_t* const first = p;
      uint32_t before = p > start ? p[-1] : kSeparator;
      do {
        const uint64_t entry = entries[(p[0] & 0xF) << 12 | (p[1] & 0x3F) << 6 | (p[2] & 0x3F)];
        if (!starts_whole(entry, kinds, before, p[3])) break;
        const bool ends_word = p[3] == kSeparator;
        out[size] = entry & kNoToken;
        out[size + 1] = kNoToken;
        *end = size + 1;
        end += ends_word;
        size += 1 + ends_word;
        p += 3 + ends_word;
        before = p[-1];
      } while (*p >> 4 == 0xE);
      if (p == stop) break;
      if (p > first) left_limit = table[load<uint16_t>(p - 1)].after;
    }
    const uint32_t byte = *p;
    const BytePair& pair = table[load<uint16_t>(p)];
    const uint32_t number = pair.number, right_limit = table[load<uint16_t>(p + 1)].before;
    const bool safe = number < std::min(left_limit, right_limit);
    const uint32_t id = id_of[byte + ((256 + number - byte) & -uint32_t{safe})];
    out[size] = id;
    *end = size;
    const bool separator = byte == kSeparator;
    end += separator;
    size += (!taken) & (separator | (id != kNoToken));
    taken = safe;
    left_limit = pair.after;
  }
  symbols.size = size;
}

}  // namespace bytemill
