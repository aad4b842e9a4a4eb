#include "mix/letters.hpp"

#include <stdexcept>

#include "base/utf8.hpp"

namespace bytemill {

void Remainder::add(std::string_view letters) {
  constexpr uint64_t kExcess = 59, kModulus = -kExcess;  // So 2^64 leaves 59.
  const auto reduced = [](__uint128_t number) {
    number = (number >> 64) * kExcess + uint64_t(number);
    const uint64_t sum = uint64_t(number) + uint64_t(number >> 64) * kExcess;
    return sum < uint64_t(number) ? sum + kExcess : sum;
  };
  size += letters.size();
  const auto word = [&](size_t at) -> __uint128_t { return __builtin_bswap64(load<uint64_t>(&letters[at])); };
  // Four words at a time do not wait for each other.
  constexpr uint64_t kSquare = kExcess * kExcess, kCube = kSquare * kExcess;
  for (; letters.size() >= 32; letters.remove_prefix(32)) {
    const __uint128_t words = word(0) * kCube + word(8) * kSquare + word(16) * kExcess + word(24);
    value = reduced(__uint128_t{value} * (kSquare * kSquare) + words);
  }
  for (; letters.size() >= 8; letters.remove_prefix(8)) value = reduced(__uint128_t{value} << 64 | word(0));
  for (const uint8_t letter : letters) value = reduced(__uint128_t{value} << 8 | letter);
  if (value >= kModulus) value -= kModulus;
}

Folding::Folding(CodeTable<uint32_t> entries, std::vector<uint32_t> replacements)
    : entries_(std::move(entries)), replacements_(std::move(replacements)) {
  for (uint32_t code = 0; code < ascii_.size(); ++code) {
    const size_t place = entries_[code] >> 3;
    if (kind(code) == LetterKind::kLetter) ascii_[code] = place ? replacements_[place] : code;
  }
  for (size_t both = 0; both < pairs_.size(); ++both) {
    Pair& pair = pairs_[both];
    for (const char letter : {ascii_[both & 127], ascii_[both >> 8]}) {
      if (letter) pair.letters[pair.count++] = letter;
    }
  }
}

// Adds the run of ASCII from `at` on, or a few thousand bytes of it, and returns where it has stopped.
size_t Folding::add_ascii(std::string_view bytes, size_t at, Letters& text) const {
  const size_t stop = std::min(bytes.size(), at + 4096);
  uint32_t *start = text.starts.room(stop - at), *space = text.spaces.room(stop - at);
  text.letters.room(stop - at + Letters::kSlack);
  char* const letters = text.letters.data();
  size_t size = text.letters.size;
  bool in_word = text.in_word;
  for (; at < stop && uint8_t(bytes[at]) < 0x80; ++at) {
    const char letter = letters[size] = ascii_[bytes[at]];
    *start = *space = size;
    start += (letter != 0) & !in_word;
    space += uint8_t(bytes[at]) <= ' ';
    size += in_word = letter != 0;
  }
  text.starts.set_end(start), text.spaces.set_end(space);
  text.letters.size = size, text.in_word = in_word;
  return at;
}

void Folding::add(std::string_view bytes, Letters& text) const {
  const auto add_character = [&](uint32_t code) {
    const LetterKind found = kind(code);
    if (found == LetterKind::kIgnored) return;
    if (found == LetterKind::kSpace) text.spaces.push(text.letters.size);
    if (found >= LetterKind::kLetter) {
      if (!text.in_word || found != LetterKind::kLetter) text.starts.push(text.letters.size);
      text.letters.set_end(write_char(text.letters.room(4 + Letters::kSlack), code));
    }
    text.in_word = found == LetterKind::kLetter;
  };
  std::string joined;
  if (!text.unfinished.empty()) bytes = joined = std::exchange(text.unfinished, {}).append(bytes);
  for (size_t at = 0; at < bytes.size();) {
    if (uint8_t(bytes[at]) < 0x80) {
      at = add_ascii(bytes, at, text);
      continue;
    }
    const Char found = peek_char(bytes, at);
    if (!found.size) {
      const std::string_view rest = bytes.substr(at++);
      if (rest.size() < 4 && uint8_t(rest[0]) >= 0xC2 &&
          std::ranges::all_of(rest.substr(1), is_continuation)) {
        text.unfinished = rest;
        return;
      }
      text.in_word = false;
      continue;
    }
    at += found.size;
    if (size_t place = entries_[found.code] >> 3) {
      while (const uint32_t code = replacements_[place++]) add_character(code);
    } else {
      add_character(found.code);
    }
  }
}

// It needs no words, and so can take ASCII two bytes at a time.
Remainder Folding::remainder_of(std::string_view bytes, Letters& scratch) const {
  constexpr size_t kStep = 1 << 12;
  const Pair* const pairs = pairs_.data();
  Remainder remainder;
  for (size_t at = 0; at < bytes.size(); remainder.add(scratch.view())) {
    scratch.clear();
    for (const size_t stop = std::min(bytes.size(), at + kStep); at < stop;) {
      char* out = scratch.letters.room(kStep);
      for (; at + 8 <= stop; at += 8) {
        const uint64_t eight = load<uint64_t>(&bytes[at]);
        if (eight & 0x8080808080808080) break;
        for (const int shift : {0, 16, 32, 48}) {
          const Pair pair = pairs[uint16_t(eight >> shift)];
          std::memcpy(out, pair.letters, 2);
          out += pair.count;
        }
      }
      for (; at < stop && uint8_t(bytes[at]) < 0x80; ++at) {
        const char letter = *out = ascii_[bytes[at]];
        out += letter != 0;
      }
      scratch.letters.set_end(out);
      const size_t first = at;
      while (at < bytes.size() && (at < stop ? uint8_t(bytes[at]) >= 0x80 : is_continuation(bytes[at]))) ++at;
      add(bytes.substr(first, at - first), scratch);
    }
  }
  return remainder;
}

TokenLetters::TokenLetters(const Folding& folding, std::string_view data, std::span<const int64_t> ends)
    : folding_(folding), data_(data), slots_(ends.size()) {
  Letters text;
  for (Slot& slot : slots_) {
    const size_t id = bounds_.size() - 1, end = ends[id];
    if (end < bounds_.back() || end > data.size())
      throw std::invalid_argument("a token lies outside its data");
    bounds_.push_back(end);
    for (const bool in_word : {false, true}) {
      text.clear();
      text.in_word = in_word;
      folding.add(spelling(id), text);
      const bool is_regular = text.letters.size <= sizeof slot.letters && text.unfinished.empty() &&
                              (!text.starts.size || text.starts.end()[-1] == 0) &&
                              (!text.spaces.size || text.spaces.end()[-1] == 0);
      slot.flags |= (text.starts.size ? kStartsWord << in_word : 0) |
                    (text.in_word ? kEndsInWord << in_word : 0) | (text.spaces.size ? kHasSpace : 0) |
                    (is_regular ? 0 : kIrregular);
    }
    if (slot.flags & kIrregular) continue;
    std::ranges::copy(text.letters, slot.letters);
    slot.size = text.letters.size;
  }
}

void TokenLetters::add(std::span<const uint32_t> ids, Letters& text) const {
  const Slot* const slots = slots_.data();
  const size_t count = slots_.size();
  for (size_t at = 0; at < ids.size(); ++at) {
    if (text.unfinished.empty()) {
      uint32_t *start = text.starts.room(ids.size()), *space = text.spaces.room(ids.size());
      text.letters.room(ids.size() * sizeof(Slot) + Letters::kSlack);
      char* const letters = text.letters.data();
      size_t size = text.letters.size;
      unsigned in_word = text.in_word;
      for (; at < ids.size() && ids[at] < count && !(slots[ids[at]].flags & kIrregular); ++at) {
        __builtin_prefetch(slots + ids[std::min(at + 16, ids.size() - 1)]);
        const Slot& slot = slots[ids[at]];
        const unsigned flags = slot.flags, length = slot.size;
        std::memcpy(letters + size, &slot, sizeof slot);
        *start = *space = size;
        start += flags >> in_word & kStartsWord;
        space += (flags & kHasSpace) != 0;
        in_word = (flags >> in_word & kEndsInWord) != 0;
        size += length;
      }
      text.starts.set_end(start), text.spaces.set_end(space);
      text.letters.size = size, text.in_word = in_word;
      if (at == ids.size()) return;
    }
    // Shards that were written from arrays of ids may hold some that are no token.
    folding_.add(ids[at] < count ? spelling(ids[at]) : " ", text);
  }
}

void RemainderFinder::add(std::span<const uint32_t> ids, std::span<const int64_t> ends, uint64_t* values) {
  for_each_document(
      ids, ends,
      [&](std::span<const uint32_t> some) {
        tokens_.add(some, text_);
        remainder_.add(text_.view());
        text_.letters.size = text_.starts.size = text_.spaces.size = 0;
      },
      [&](size_t index) {
        values[index] = std::exchange(remainder_, {}).value;
        text_.clear();
      });
}

}  // namespace bytemill
