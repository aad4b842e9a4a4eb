#include "vocabulary/tokenizer_json.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "base/memory.hpp"
#include "vocabulary/merge_array.hpp"

namespace bytemill::vocabulary {
namespace {

using ByteOfCharacter = std::array<int16_t, 0x800>;

// Writes the bytes that a padded token's characters stand for. Returns their end, or null if one stands for
// none. A character has one byte or two, in no order that a branch could predict.
char* write_bytes(std::string_view spelling, const ByteOfCharacter& byte_of, char* out) {
  const uint8_t *at = bytes_of(spelling), *const end = at + spelling.size();
  bool strays = false;
  while (at < end) {
    const uint32_t lead = at[0], next = at[1], wide = lead >> 7;
    const int byte = byte_of[lead ^ ((lead ^ ((lead & 0x1F) << 6 | (next & 0x3F))) & -wide)];
    strays |= (byte < 0) | (wide & ((lead - 0xC2 >= 0x1E) | !is_continuation(next)));
    *out++ = static_cast<char>(byte);
    at += 1 + wide;
  }
  return strays || at > end ? nullptr : out;
}

// Calls read_value(key) for each member of an object.
void each_member(JsonFile& cursor, auto read_value) {
  std::set<std::string> seen;
  cursor.each('{', '}', [&] {
    std::string scratch;
    const auto [key, is_new] = seen.emplace(cursor.text(scratch));
    if (!is_new) cursor.fail("a key is repeated");
    cursor.expect(':');
    read_value(*key);
  });
}

}  // namespace

TokenizerJson::TokenizerJson(std::string_view json, size_t threads) : size_(json.size()), threads_(threads) {
  if (size_ >= kNone) throw std::invalid_argument("the JSON is over the limit of 4 GB");
  size_t copied = 0;
  // Leaves out of the rest what lies between the brackets at `first` and `last`.
  const auto leave_out = [&](size_t first, size_t last) {
    rest_ += json.substr(copied, first + 1 - copied);
    copied = last;
  };
  JsonFile cursor(json);
  each_member(cursor, [&](const std::string& key) {
    key == "model" && cursor.sees('{') ? read_model(cursor, leave_out) : cursor.skip();
  });
  rest_ += json.substr(copied);

  const auto bad = std::ranges::find_if(merges_, [](const Merge& merge) {
    return merge.left == kNone || merge.right == kNone || merge.result == kNone;
  });
  if (bad != merges_.end()) {
    throw std::invalid_argument("merge " + std::to_string(bad - merges_.begin() + 1) +
                                " needs a token that is not in the vocabulary");
  }
  drop_repeated_merges();
}

// Merges depend on the vocabulary and the prefix. They are read again if either comes after them.
void TokenizerJson::read_model(JsonFile& cursor, auto leave_out) {
  size_t merges_start = 0;
  bool stale = false;
  each_member(cursor, [&](const std::string& key) {
    if (key == "vocab" && cursor.sees('{')) {
      const size_t start = cursor.offset();
      read_vocab(cursor);
      leave_out(start, cursor.offset() - 1);
      stale = true;
    } else if (key == "merges" && cursor.sees('[')) {
      merges_start = cursor.offset();
      read_merges(cursor);
      leave_out(merges_start, cursor.offset() - 1);
      stale = false;
    } else if (key == "continuing_subword_prefix" && cursor.sees('"')) {
      std::string scratch;
      prefix_length_ = cursor.text(scratch).size();
      stale = true;
    } else {
      cursor.skip();
    }
  });
  if (merges_start && stale) {
    JsonFile again = cursor;
    again.seek(merges_start);
    read_merges(again);
  }
}

void TokenizerJson::read_vocab(JsonFile& cursor) {
  // Room for the most that the file could hold. Pages that stay untouched cost nothing.
  std::vector<Spellings::Entry> entries;
  entries.reserve(size_ / 8);
  prefer_huge_pages(entries.data(), entries.capacity() * sizeof entries[0]);
  std::string text, scratch;
  text.reserve(size_);
  prefer_huge_pages(text.data(), text.capacity());
  cursor.each('{', '}', [&] {
    const std::string_view token = cursor.text(scratch);
    cursor.expect(':');
    const uint64_t id = cursor.integer();
    if (std::max<uint64_t>(id, entries.size()) >= kIdLimit) {
      cursor.fail("the vocabulary goes past the greatest id, " + std::to_string(kIdLimit - 1));
    }
    entries.push_back({uint32_t(text.size()), uint32_t(token.size()), uint32_t(id)});
    text += token;
  });
  if (const uint32_t id = spellings_.assign(std::move(text), entries); id != kNone) {
    throw std::invalid_argument("two tokens have the id " + std::to_string(id));
  }
}

void TokenizerJson::read_merges(JsonFile& cursor) {
  merges_.clear();
  merges_.reserve(size_ / 16);
  prefer_huge_pages(merges_.data(), merges_.capacity() * sizeof(Merge));
  read_merge_array(cursor, {spellings_, prefix_length_}, threads_, merges_);
}

// Keeps the last of equal pairs, and numbers the ranks. Equal pairs have the same result, so only
// the few merges of one result are compared. Until the end, `rank` links those into a list.
void TokenizerJson::drop_repeated_merges() {
  std::vector<uint32_t> first(spellings_.id_count(), kNone);
  size_t kept = merges_.size();
  for (size_t i = merges_.size(); i--;) {
    Merge merge = merges_[i];
    uint32_t other = merge.rank = first[merge.result];
    while (other != kNone && (merges_[other].left != merge.left || merges_[other].right != merge.right)) {
      other = merges_[other].rank;
    }
    if (other != kNone) continue;
    merges_[--kept] = merge;
    first[merge.result] = static_cast<uint32_t>(kept);
  }
  merges_.erase(merges_.begin(), merges_.begin() + kept);
  for (uint32_t i = 0; i < merges_.size(); ++i) merges_[i].rank = i;
}

FlatTokens TokenizerJson::flatten(std::span<const uint32_t> alphabet) const {
  ByteOfCharacter byte_of;
  byte_of.fill(-1);
  for (size_t byte = 0; byte < alphabet.size(); ++byte) byte_of.at(alphabet[byte]) = int16_t(byte);

  FlatTokens flat;
  flat.data.reserve(spellings_.text_size());
  populate(flat.data.data(), spellings_.text_size());
  flat.data.resize(spellings_.text_size());
  flat.bounds.resize(spellings_.id_count() + 1);
  char* out = flat.data.data();
  for (uint32_t id = 0; id < spellings_.id_count(); ++id) {
    if (spellings_.has(id)) {
      const std::string_view token = spellings_[id];
      char* end = alphabet.empty() ? nullptr : write_bytes(token, byte_of, out);
      if (token.empty() || (!end && !alphabet.empty())) flat.unmatchable.push_back(id);
      out = end ? end : std::ranges::copy(token, out).out;
    }
    flat.bounds[id + 1] = static_cast<uint32_t>(out - flat.data.data());
  }
  flat.data.resize(flat.bounds.back());
  return flat;
}

}  // namespace bytemill::vocabulary
