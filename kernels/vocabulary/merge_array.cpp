// The array is most of a file, so threads share it. Where its items start can only be guessed without reading
// all that comes before. So a part counts only if the reading of the one before it ends just where it starts.
#include "vocabulary/merge_array.hpp"

#include <array>
#include <utility>

#include "base/parallel.hpp"

namespace bytemill::vocabulary {
namespace {

constexpr size_t kPartBytes = 256 << 10;

class MergeReader {
 public:
  MergeReader(MergeSpelling spelling, std::vector<Merge>& merges) : spelling_(spelling), merges_(merges) {}

  // Reads items, each with its comma, until one starts at `stop` or later. Returns false if it read the last.
  bool read_until(JsonFile& shared_cursor, size_t stop) {
    JsonFile cursor = shared_cursor;  // The compiler can keep a copy in registers.
    bool more;
    do {
      read_item(cursor);
      more = cursor.take(',');
      cursor.skip_spaces();
    } while (more && cursor.offset() < stop);
    look_up();
    shared_cursor = cursor;
    return more;
  }

 private:
  [[gnu::always_inline]] void read_item(JsonFile& cursor) {
    std::string_view left, right;
    if (cursor.take('[')) {
      left = cursor.text(scratch_[count_]);
      cursor.expect(',');
      right = cursor.text(scratch_[count_ + 1]);
      cursor.expect(']');
    } else {
      const std::string_view line = cursor.text(scratch_[count_]);
      if (line.starts_with("#version")) return;
      if (std::ranges::count(line, ' ') != 1) cursor.fail("a merge is not two tokens");
      left = line.substr(0, line.find(' '));
      right = line.substr(left.size() + 1);
    }
    sides_[count_++] = {left, spelling_.tokens.prefetch(left)};
    sides_[count_++] = {right, spelling_.tokens.prefetch(right)};
    if (count_ == kBatch) look_up();
  }

  void look_up() {
    for (size_t i = 0; i < count_; i += 2) {
      const Side &left = sides_[i], &right = sides_[i + 1];
      merges_.push_back({spelling_.tokens.find(left.text, left.home),
                         spelling_.tokens.find(right.text, right.home), find_result(left.text, right.text),
                         0});
    }
    count_ = 0;
  }

  // Merges are mostly listed in the order of their results, so the last result and the id after it are
  // tried before the table.
  uint32_t find_result(std::string_view left, std::string_view right) const {
    if (right.size() < spelling_.prefix_length) return kNone;
    right.remove_prefix(spelling_.prefix_length);
    const uint32_t last = merges_.empty() ? 0 : merges_.back().result;
    for (const uint32_t id : {last, last + 1}) {
      if (!spelling_.tokens.has(id)) continue;
      const std::string_view token = spelling_.tokens[id];
      if (token.size() == left.size() + right.size() && same_text(token.substr(0, left.size()), left) &&
          same_text(token.substr(left.size()), right)) {
        return id;
      }
    }
    return spelling_.tokens.find(std::string(left).append(right));
  }

  struct Side {
    std::string_view text;
    size_t home;
  };
  static constexpr size_t kBatch = 64;

  const MergeSpelling spelling_;
  std::vector<Merge>& merges_;
  std::array<std::string, kBatch> scratch_;
  std::array<Side, kBatch> sides_;  // those that wait to be looked up
  size_t count_ = 0;
};

struct MergesPart {
  size_t start, end = 0;  // `end` stays 0 unless the part was read and another item follows it
  std::vector<Merge> merges = {};
};

// The cursor is at the second item. Others are likely to start after the same bytes as it does: the end of an
// item, a comma and the indent.
std::vector<MergesPart> guess_parts(const JsonFile& cursor) {
  const std::string_view json = cursor.whole();
  const size_t first = json.find_last_not_of(", \t\r\n", cursor.offset() - 1);
  const std::string_view joint = json.substr(first, std::min<size_t>(cursor.offset() + 1 - first, 64));
  std::vector<MergesPart> parts{{cursor.offset()}};
  for (size_t at; (at = json.find(joint, parts.back().start + kPartBytes)) != json.npos;) {
    parts.push_back({at + joint.size() - 1});
  }
  return parts;
}

}  // namespace

void read_merge_array(JsonFile& cursor, MergeSpelling spelling, size_t threads, std::vector<Merge>& merges) {
  cursor.expect('[');
  if (cursor.take(']')) return;
  MergeReader reader(spelling, merges);
  bool more = reader.read_until(cursor, 0);
  std::vector<MergesPart> parts;
  if (more && threads > 1) parts = guess_parts(cursor);
  parallel_for(parts.size() - !parts.empty(), threads, [&](size_t index, size_t) {
    MergesPart& part = parts[index];
    JsonFile own(cursor.whole().substr(part.start));  // An error counts the lines from its text's start.
    part.merges.reserve(kPartBytes / 48);
    populate(part.merges.data(), part.merges.capacity() * sizeof(Merge));
    try {
      const size_t size = parts[index + 1].start - part.start;
      if (MergeReader(spelling, part.merges).read_until(own, size)) part.end = part.start + own.offset();
    } catch (const std::invalid_argument&) {
      // Either the guess was wrong, or the fault is met again below.
    }
  });
  for (const MergesPart& part : parts) {
    if (more && cursor.offset() < part.start) more = reader.read_until(cursor, part.start);
    if (!more || cursor.offset() != part.start || part.end == 0) continue;
    merges.insert(merges.end(), part.merges.begin(), part.merges.end());
    cursor.seek(part.end);
  }
  if (more) reader.read_until(cursor, SIZE_MAX);
  cursor.expect(']');
}

}  // namespace bytemill::vocabulary
