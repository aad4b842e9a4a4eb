#include "vocabulary/json_vocabulary.h"

#include <algorithm>
#include <array>
#include <random>

#include "vocabulary/json_cursor.h"

namespace bytemill::vocabulary {
namespace {

uint32_t tag_of(uint64_t hashed) { return static_cast<uint32_t>(hashed >> 57) << 24; }
uint32_t id_of(uint32_t slot) { return slot % kIdLimit; }

uint64_t fold(uint64_t a, uint64_t b) {
  const __uint128_t product = static_cast<__uint128_t>(a) * b;
  return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
}

template <class Word>
uint64_t load(const char* at) {
  Word word;
  std::memcpy(&word, at, sizeof word);
  return word;
}

using ByteOfCharacter = std::array<int16_t, 0x800>;

// Appends the bytes that a token's characters stand for, or nothing if one stands for none.
bool append_bytes(std::string_view spelling, const ByteOfCharacter& byte_of, std::string& out) {
  const size_t start = out.size();
  for (size_t i = 0; i < spelling.size(); ++i) {
    const uint8_t lead = spelling[i];
    int byte = -1;
    if (lead < 0x80) {
      byte = byte_of[lead];
    } else if (lead >= 0xC2 && lead < 0xE0 && ++i < spelling.size() && (spelling[i] & 0xC0) == 0x80) {
      byte = byte_of[(lead & 0x1F) << 6 | (spelling[i] & 0x3F)];
    }
    if (byte < 0) {
      out.resize(start);
      return false;
    }
    out += static_cast<char>(byte);
  }
  return true;
}

// Keeps the last of equal pairs, and numbers the ranks. Equal pairs have the same result, so only
// the few merges of one result are compared. Until the end, `rank` links those into a list.
void drop_repeats(std::vector<Merge>& merges, size_t id_count) {
  std::vector<uint32_t> first(id_count, kNone);
  size_t kept = merges.size();
  for (size_t i = merges.size(); i--;) {
    Merge merge = merges[i];
    uint32_t other = merge.rank = first[merge.result];
    while (other != kNone && (merges[other].left != merge.left || merges[other].right != merge.right)) {
      other = merges[other].rank;
    }
    if (other != kNone) continue;
    merges[--kept] = merge;
    first[merge.result] = static_cast<uint32_t>(kept);
  }
  merges.erase(merges.begin(), merges.begin() + kept);
  for (uint32_t i = 0; i < merges.size(); ++i) merges[i].rank = i;
}

}  // namespace

uint64_t JsonVocabulary::hash(std::string_view spelling) const {
  constexpr uint64_t kOdd = 0x9E3779B97F4A7C15;
  const char* at = spelling.data();
  const size_t size = spelling.size();
  uint64_t state = seed_ + size * kOdd, last = 0;
  if (size >= 8) {
    for (size_t i = 0; i + 8 < size; i += 8) state = fold(state ^ load<uint64_t>(at + i), kOdd);
    last = load<uint64_t>(at + size - 8);
  } else if (size >= 4) {
    last = load<uint32_t>(at) << 32 | load<uint32_t>(at + size - 4);
  } else if (size > 0) {
    last = load<uint8_t>(at) << 16 | load<uint8_t>(at + size / 2) << 8 | load<uint8_t>(at + size - 1);
  }
  return fold(fold(state ^ last, kOdd), kOdd);
}

// The slot that holds `wanted`, or the free one where it belongs.
size_t JsonVocabulary::probe(std::string_view wanted, uint64_t hashed) const {
  for (size_t i = hashed;; ++i) {
    i &= slots_.size() - 1;
    const uint32_t slot = slots_[i], id = id_of(slot);
    if (slot == kNone || (slot - id == tag_of(hashed) && spelling(spans_[id]) == wanted)) return i;
  }
}

JsonVocabulary::JsonVocabulary(std::string_view json) : seed_(std::random_device()()) {
  if (json.size() >= kNone) throw std::invalid_argument("the vocabulary is over the limit of 4 GB");
  struct Entry {
    Span span;
    uint32_t id;
  };
  std::vector<Entry> entries;
  entries.reserve(json.size() / 8);
  spellings_.reserve(json.size());
  std::string scratch;
  JsonCursor cursor(json, "\"vocab\" is not an object of tokens and their ids");
  cursor.each('{', '}', [&] {
    const std::string_view token = cursor.string(scratch);
    cursor.expect(':');
    const uint64_t id = cursor.integer();
    if (std::max<uint64_t>(id, entries.size()) >= kIdLimit) {
      throw std::invalid_argument("the vocabulary goes past the greatest id, " +
                                  std::to_string(kIdLimit - 1));
    }
    entries.push_back({{uint32_t(spellings_.size()), uint32_t(token.size())}, uint32_t(id)});
    spellings_ += token;
  });

  slots_.assign(std::bit_ceil(2 * entries.size() + 1), kNone);
  spans_.reserve(entries.size());
  for (auto entry = entries.rbegin(); entry != entries.rend(); ++entry) {
    const std::string_view token = spelling(entry->span);
    const uint64_t hashed = hash(token);
    uint32_t& slot = slots_[probe(token, hashed)];
    if (slot != kNone) continue;
    if (entry->id >= spans_.size()) spans_.resize(entry->id + 1);
    if (spans_[entry->id].start != kNone) {
      throw std::invalid_argument("two tokens have the id " + std::to_string(entry->id));
    }
    spans_[entry->id] = entry->span;
    slot = tag_of(hashed) | entry->id;
    ++count_;
  }
}

uint32_t JsonVocabulary::find(std::string_view spelling) const {
  const uint32_t slot = slots_[probe(spelling, hash(spelling))];
  return slot == kNone ? kNone : id_of(slot);
}

// Merges are mostly listed in the order of their results, so the result of the one before, `guess`,
// and the id after it are tried before the table.
uint32_t JsonVocabulary::find_joined(std::string_view left, std::string_view right, uint32_t guess) const {
  for (uint32_t id = guess; id < std::min<size_t>(guess + 2, spans_.size()); ++id) {
    if (spans_[id].start == kNone || spans_[id].length != left.size() + right.size()) continue;
    const std::string_view token = spelling(spans_[id]);
    if (token.starts_with(left) && token.ends_with(right)) return id;
  }
  return find(std::string(left).append(right));
}

FlatTokens JsonVocabulary::flatten(std::span<const uint32_t> alphabet) const {
  ByteOfCharacter byte_of;
  byte_of.fill(-1);
  for (size_t byte = 0; byte < alphabet.size(); ++byte) byte_of.at(alphabet[byte]) = int16_t(byte);

  FlatTokens flat;
  flat.data.reserve(spellings_.size());
  flat.bounds.reserve(spans_.size() + 1);
  flat.bounds.push_back(0);
  for (uint32_t id = 0; id < spans_.size(); ++id) {
    if (spans_[id].start != kNone) {
      const std::string_view token = spelling(spans_[id]);
      const bool foreign = !alphabet.empty() && !append_bytes(token, byte_of, flat.data);
      if (alphabet.empty() || foreign) flat.data += token;
      if (token.empty() || foreign) flat.unmatchable.push_back(id);
    }
    flat.bounds.push_back(static_cast<uint32_t>(flat.data.size()));
  }
  return flat;
}

std::vector<Merge> JsonVocabulary::read_merges(std::string_view json, size_t prefix_length) const {
  std::vector<Merge> merges;
  merges.reserve(json.size() / 8);
  std::string scratch[2];
  JsonCursor cursor(json, "\"merges\" is not an array of pairs of tokens");
  cursor.each('[', ']', [&] {
    std::string_view left, right;
    if (cursor.accept('[')) {
      left = cursor.string(scratch[0]);
      cursor.expect(',');
      right = cursor.string(scratch[1]);
      cursor.expect(']');
    } else {
      const std::string_view line = cursor.string(scratch[0]);
      if (line.starts_with("#version")) return;
      if (std::ranges::count(line, ' ') != 1) cursor.fail();
      left = line.substr(0, line.find(' '));
      right = line.substr(left.size() + 1);
    }
    Merge merge{find(left), find(right), kNone, 0};
    if (right.size() >= prefix_length) {
      merge.result =
          find_joined(left, right.substr(prefix_length), merges.empty() ? 0 : merges.back().result);
    }
    if (merge.left == kNone || merge.right == kNone || merge.result == kNone) {
      throw std::invalid_argument("merge " + std::to_string(merges.size() + 1) +
                                  " needs a token that is not in the vocabulary");
    }
    merges.push_back(merge);
  });
  drop_repeats(merges, spans_.size());
  return merges;
}

}  // namespace bytemill::vocabulary
