// The failures that reach users as bytemill's own errors.
#pragma once

#include <stdexcept>

namespace bytemill {

// Says nothing of where: whoever holds the documents finds the first bad byte with `invalid_places`, so
// that the report does not depend on which thread got there first.
struct InvalidText : std::exception {};

// Input past a stated limit. The message is for the user.
struct LimitError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace bytemill
