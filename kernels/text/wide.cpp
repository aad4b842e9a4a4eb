#include "text/wide.hpp"

#include <numeric>

#include "base/parallel.hpp"
#include "base/utf8.hpp"

namespace bytemill {
namespace {

constexpr size_t kTaskCharacters = 32 << 10;
constexpr size_t kBlock = 16;  // characters that are tested for ASCII at once

// Calls visit(units), with the text as a span of the right type.
auto with_units(const WideText& text, auto visit) {
  if (text.unit_size == 1) return visit(std::span(static_cast<const uint8_t*>(text.units), text.length));
  if (text.unit_size == 2) return visit(std::span(static_cast<const uint16_t*>(text.units), text.length));
  return visit(std::span(static_cast<const uint32_t*>(text.units), text.length));
}

size_t utf8_size(const WideText& part) {
  return with_units(part, [](auto units) {
    uint32_t size = units.size();
    for (const uint32_t code : units) size += (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    return size;
  });
}

// Spaces and accents make the size of the next character hard to foresee, so this has no branch. It stores
// four bytes for each character, of which the next overwrites the spare ones.
template <class Unit>
char* write_block(const Unit* units, char* out) {
  using Lanes [[gnu::vector_size(16)]] = int32_t;
  uint32_t words[kBlock], sizes[kBlock];
  for (size_t i = 0; i < kBlock; i += 4) {
    const Lanes code{int32_t(units[i]), int32_t(units[i + 1]), int32_t(units[i + 2]), int32_t(units[i + 3])};
    // A word has the first byte lowest. A true comparison is -1.
    const Lanes two = code > 0x7F, three = code > 0x7FF, four = code > 0xFFFF;
    const Lanes last = (code & 0x3F) | 0x80, last_two = last << 8 | (code >> 6 & 0x3F) | 0x80;
    Lanes word = two ? last << 8 | code >> 6 | 0xC0 : code;
    if (sizeof(Unit) > 1) word = three ? last_two << 8 | code >> 12 | 0xE0 : word;
    if (sizeof(Unit) > 2) word = four ? last_two << 16 | (code >> 4 & 0x3F00) | code >> 18 | 0x80F0 : word;
    const Lanes size = 1 - two - three - four;
    std::memcpy(words + i, &word, sizeof word);
    std::memcpy(sizes + i, &size, sizeof size);
  }
  for (size_t i = 0; i < kBlock; ++i) {
    std::memcpy(out, words + i, 4);
    out += sizes[i];
  }
  return out;
}

template <class Unit>
char* write_utf8(std::span<const Unit> units, char* out) {
  using Block [[gnu::vector_size(kBlock * sizeof(Unit))]] = Unit;
  // Three characters are left after a block, so that no spare byte lands in another thread's part.
  for (; units.size() >= kBlock + 3; units = units.subspan(kBlock)) {
    Block block;
    std::memcpy(&block, units.data(), sizeof block);
    uint64_t words[sizeof block / 8], any = 0;
    const Block high = block >> 7;
    std::memcpy(words, &high, sizeof words);
    for (const uint64_t word : words) any |= word;
    if (any) {
      out = write_block(units.data(), out);
    } else {
      const Bytes16 narrow = __builtin_convertvector(block, Bytes16);
      std::memcpy(out, &narrow, kBlock);
      out += kBlock;
    }
  }
  for (const Unit code : units) out = write_char(out, code);
  return out;
}

}  // namespace

std::string_view to_utf8(const WideText& text, Buffer<char>& storage) {
  char* const start = storage.room(text.length * std::min<size_t>(4, text.unit_size + 1));
  return {start, with_units(text, [&](auto units) { return write_utf8(units, start); })};
}

// A first pass finds the size of every part, so that in a second each thread knows where to write.
std::vector<std::string_view> to_utf8(std::span<const WideText> texts, size_t threads,
                                      Buffer<char>& storage) {
  std::vector<WideText> parts;
  std::vector<size_t> first_of_text{0}, first_of_task{0};
  size_t filled = 0;
  for (const WideText& text : texts) {
    for (size_t start = 0; start < text.length; start += kTaskCharacters) {
      const size_t length = std::min(kTaskCharacters, text.length - start);
      parts.push_back(
          {static_cast<const char*>(text.units) + start * text.unit_size, length, text.unit_size});
      filled += length;
      if (filled < kTaskCharacters) continue;
      first_of_task.push_back(parts.size());
      filled = 0;
    }
    first_of_text.push_back(parts.size());
  }
  if (filled) first_of_task.push_back(parts.size());
  const auto each_part = [&](auto work) {
    parallel_for(first_of_task.size() - 1, threads, [&](size_t task, size_t) {
      for (size_t part = first_of_task[task]; part < first_of_task[task + 1]; ++part) work(part);
    });
  };

  std::vector<size_t> starts(parts.size() + 1);
  each_part([&](size_t part) { starts[part + 1] = utf8_size(parts[part]); });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  storage.set_capacity(starts.back());
  prefer_huge_pages(storage.data(), starts.back());
  each_part([&](size_t part) {
    with_units(parts[part], [&](auto units) { write_utf8(units, storage.data() + starts[part]); });
  });

  std::vector<std::string_view> converted;
  for (size_t text = 0; text < texts.size(); ++text) {
    converted.emplace_back(storage.data() + starts[first_of_text[text]],
                           storage.data() + starts[first_of_text[text + 1]]);
  }
  return converted;
}

}  // namespace bytemill
