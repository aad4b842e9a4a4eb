#include "text/wide.hpp"

#include <numeric>

#include "base/parallel.hpp"
#include "base/utf8.hpp"

namespace bytemill {
namespace {

constexpr size_t kTask = 32 << 10;  // characters
constexpr size_t kBlock = 16;       // characters that are tested for ASCII at once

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

// With branches, unlike write_char: a text stays in one script for long, so they are foreseen.
char* write_one(char* out, uint32_t code) {
  if (code < 0x80) {
    *out = code;
    return out + 1;
  }
  if (code < 0x800 || code >= 0x10000) return write_char(out, code);
  out[0] = 0xE0 | code >> 12;
  out[1] = 0x80 | (code >> 6 & 0x3F);
  out[2] = 0x80 | (code & 0x3F);
  return out + 3;
}

template <class Unit>
void write_utf8(std::span<const Unit> units, char* out) {
  using Block [[gnu::vector_size(kBlock * sizeof(Unit))]] = Unit;
  for (; units.size() >= kBlock; units = units.subspan(kBlock)) {
    Block block;
    std::memcpy(&block, units.data(), sizeof block);
    uint64_t words[sizeof block / 8], any = 0;
    const Block high = block >> 7;
    std::memcpy(words, &high, sizeof words);
    for (const uint64_t word : words) any |= word;
    if (any) {
      for (const Unit code : units.first(kBlock)) out = write_one(out, code);
    } else {
      const Bytes16 narrow = __builtin_convertvector(block, Bytes16);
      std::memcpy(out, &narrow, kBlock);
      out += kBlock;
    }
  }
  for (const Unit code : units) out = write_one(out, code);
}

}  // namespace

// A first pass finds the size of every part, so that in a second each thread knows where to write.
std::vector<std::string_view> to_utf8(std::span<const WideText> texts, size_t threads,
                                      Buffer<char>& storage) {
  std::vector<WideText> parts;
  std::vector<size_t> first_of_text{0}, first_of_task{0};
  size_t filled = 0;
  for (const WideText& text : texts) {
    for (size_t start = 0; start < text.length; start += kTask) {
      const size_t length = std::min(kTask, text.length - start);
      parts.push_back(
          {static_cast<const char*>(text.units) + start * text.unit_size, length, text.unit_size});
      filled += length;
      if (filled < kTask) continue;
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
