// Where the values of some fields lie in records of JSON.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace bytemill {

// Writes a start and an end in `record` for each of `names`, in which a dot is a step into an object or a
// part of a name. They are equal if there is no such field. Returns false to leave the record to Python's
// parser.
//
// It checks little, since the reader of the record's text does that, and so skips a long string quickly.
bool find_values(std::string_view record, std::span<const std::string> names, int64_t* spans);

}  // namespace bytemill
