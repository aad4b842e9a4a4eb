#include "text/backtracker.hpp"

#include "base/checkpoint.hpp"

namespace bytemill {
namespace {

constexpr uint64_t kStepsPerCheck = 1 << 16, kStepsPerByte = 30'000, kStepsPerByteOfOneSearch = 100;
constexpr size_t kMostChoices = 1 << 27, kMostTried = 1 << 22;
constexpr size_t kLeastBytesPerCheck = 256;  // A search that gets less far is slow.

}  // namespace

Backtracker::Search::Search(const Backtracker& program, std::string_view text)
    : program_(program),
      text_(text),
      slots_(program.slots, kNowhere),
      credit_(program.most_steps + kStepsPerByteOfOneSearch * text.size()) {}

std::optional<Range> Backtracker::Search::next() {
  for (start_ = from_; start_ <= text_.size();) {
    const size_t start = start_, end = match(program_.start, start, false);
    if (end == kNowhere || end == start)
      start_ += start < text_.size() ? read_char(bytes_of(text_) + start).size : 1;
    if (end == kNowhere || end == previous_end_) continue;
    choices_.size = 0;
    std::ranges::fill(slots_, kNowhere);
    from_ = std::max(start_, previous_end_ = end);
    return Range{start, end};
  }
  return std::nullopt;
}

// A pattern can backtrack for ever. So each byte that is left behind earns some steps, of which only so many
// can be saved up, and it is an error to need more.
void Backtracker::Search::check_steps() {
  checkpoint();
  // Slots and \G would make an outcome depend on more than the place.
  if (!outcomes_ && start_ - credited_ < kLeastBytesPerCheck && program_.slots == 0 &&
      std::ranges::count(program_.code, kSearchStart, &Instruction::kind) == 0) {
    outcomes_.emplace();
  }
  const uint64_t most = program_.most_steps + kStepsPerByteOfOneSearch * text_.size();
  credit_ = std::min(most, credit_ + kStepsPerByte * (start_ - std::exchange(credited_, start_)));
  if (steps_ > credit_ || choices_.size > kMostChoices) {
    throw LimitError("regex " + program_.name + " backtracks too much on a text of " +
                     std::to_string(text_.size()) + " bytes, after byte " + std::to_string(start_));
  }
  credit_ -= std::exchange(steps_, 0);
}

// Returns where the longest run ends, or kNowhere if it is too short.
size_t Backtracker::Search::take_run(const Instruction& run, size_t at) {
  const size_t most = run.other == kUnbounded ? SIZE_MAX : run.other;
  size_t count = 0, floor = at;
  for (; count < most && at < text_.size(); ++count) {
    const Char c = read_char(bytes_of(text_) + at);
    if (!program_.has(run.set, program_.class_of(c))) break;
    at += c.size;
    floor = count < run.least ? at : floor;
  }
  steps_ += count / 2;
  if (count < run.least) return kNowhere;
  if (run.kind == kRun && at > floor) choices_.push({Choice::kGiveBack, run.next, at, floor});
  return at;
}

// Forgets the ways that a body which has matched could also have taken, but not how to undo its captures.
void Backtracker::Search::commit(size_t base) {
  choices_.set_end(std::remove_if(choices_.data() + base, choices_.end(),
                                  [](const Choice& choice) { return choice.kind != Choice::kRestore; }));
}

// Returns kNowhere unless the body of a look-around matches.
//
// In a run of digits, (?=(?:\d{3})*\b) reads all the rest at each place. So a slow search remembers how each
// fork came out, which makes that linear. A visit stays among the choices until both its ways have failed.
size_t Backtracker::Search::look(uint32_t body, size_t at) {
  const size_t before = choices_.size, end = match(body, at, outcomes_.has_value());
  for (size_t index = before; outcomes_ && index < choices_.size; ++index) {
    if (choices_[index].kind == Choice::kVisit) remember(choices_[index], true);
  }
  return end;
}

void Backtracker::Search::remember(const Choice& visit, bool matches) {
  if (outcomes_->size() < kMostTried) outcomes_->emplace(way(visit.target, visit.at), matches);
}

// Returns the end of the preferred match at `start`, or kNowhere. If it `remembers`, any place may stand for
// that end.
//
// A search that has failed much more often than it has read notes each choice that it takes up, and takes up
// none twice. That makes (a|aa)+$ quick. It would be wrong where a capture could change the outcome.
size_t Backtracker::Search::match(uint32_t first, size_t start, bool remembers) {
  const Instruction* const code = program_.code.data();
  const uint8_t* const text = bytes_of(text_);
  const size_t base = choices_.size, size = text_.size();
  size_t at = start, farthest = start, failures = 0;
  std::optional<Tried> tried;
  for (uint32_t current = first;;) {
    const Instruction& instruction = code[current];
    current = instruction.next;
    if (++steps_ > kStepsPerCheck) [[unlikely]]
      check_steps();
    switch (instruction.kind) {
      case kMatch:
        return at;
      case kTake: {
        if (at == size) break;
        const Char c = read_char(text + at);
        at += c.size;
        if (program_.has(instruction.set, program_.class_of(c))) continue;
        break;
      }
      case kTakeBack: {
        if (at == 0) break;
        const Char c = peek_char_before(text_, at);
        at -= c.size;
        if (program_.has(instruction.set, program_.class_of(c))) continue;
        break;
      }
      case kRun:
      case kPossessiveRun:
        at = take_run(instruction, at);
        if (at != kNowhere) continue;
        break;
      case kFork: {
        if (remembers) [[unlikely]] {
          const uint32_t fork = &instruction - code;
          steps_ += 8;
          if (const auto known = outcomes_->find(way(fork, at)); known != outcomes_->end()) {
            if (known->second) return at;
            break;
          }
          choices_.push({Choice::kVisit, fork, at, 0});
        }
        const uint32_t kind = at < size ? program_.class_of(read_char(text + at)) : program_.end_class;
        if (program_.has(instruction.set, kind)) {
          choices_.push({Choice::kResume, instruction.other, at, 0});
        } else {
          current = instruction.other;
        }
        continue;
      }
      case kLook:
      case kNegatedLook:
      case kAtomic: {
        const size_t before = choices_.size;
        const size_t end =
            instruction.kind == kAtomic ? match(instruction.other, at, false) : look(instruction.other, at);
        commit(before);
        if ((end == kNowhere) != (instruction.kind == kNegatedLook)) break;
        if (instruction.kind == kAtomic) at = end;
        continue;
      }
      case kSave:
        choices_.push({Choice::kRestore, instruction.least, std::exchange(slots_[instruction.least], at), 0});
        continue;
      case kEndOfRound:
        if (slots_[instruction.least] == at) current = instruction.other;
        continue;
      case kBackReference: {
        const size_t from = slots_[instruction.least], to = slots_[instruction.least + 1];
        if (to == kNowhere) break;
        const size_t most = std::min(to - from, size - at);
        const size_t same = std::mismatch(text + at, text + at + most, text + from).first - (text + at);
        steps_ += same / 4;
        at += same;
        if (same == to - from) continue;
        break;
      }
      case kSearchStart:
        if (at == from_) continue;
        break;
    }

    // This way has failed, so take up the latest choice.
    for (bool found = false; !found;) {
      if (choices_.size == base) return kNowhere;
      Choice& choice = choices_[choices_.size - 1];
      if (choice.kind == Choice::kRestore) {
        slots_[choice.target] = choice.at;
        --choices_.size;
        continue;
      }
      if (choice.kind == Choice::kVisit) [[unlikely]] {
        remember(choice, false);
        --choices_.size;
        continue;
      }
      if (choice.kind == Choice::kGiveBack) {
        do --choice.at;
        while (is_continuation(text[choice.at]));
      }
      current = choice.target;
      at = choice.at;
      choices_.size -= choice.kind == Choice::kResume || at == choice.floor;
      farthest = std::max(farthest, at);
      found = true;
      if (++failures > 256 + 16 * (farthest - start) && !program_.refers_back) [[unlikely]] {
        if (!tried) tried.emplace();
        const uint64_t taken = way(current, at);
        found = tried->size() < kMostTried ? tried->insert(taken).second : !tried->contains(taken);
        steps_ += 8;
      }
    }
  }
}

}  // namespace bytemill
