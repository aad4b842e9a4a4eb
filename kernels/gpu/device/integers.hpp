// The GPU's compiler has no <cstdint>. CMakeLists.txt joins the files that it reads, and puts this one first.
#pragma once

namespace bytemill {

using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned int;
using uint64_t = unsigned long long;

}  // namespace bytemill
