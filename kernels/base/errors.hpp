// The failures that reach users as bytemill's own errors.
#pragma once

#include <stdexcept>
#include <string>

namespace bytemill {

// Says nothing of where: whoever holds the documents finds the first bad byte with `invalid_places`, so
// that the report does not depend on which thread got there first.
struct InvalidText : std::exception {};

// A byte or a character that a model would have to drop. Where it stands is found afterwards, likewise.
struct UnknownLetter : std::exception {
  explicit UnknownLetter(std::string_view letter) : letter(letter) {}
  std::string letter;
};

// Input past a stated limit. The message is for the user.
struct LimitError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace bytemill
