// Where long loops let themselves be stopped. parallel.hpp has what stops them.
#pragma once

namespace bytemill {

// Throws if the work should stop: on Ctrl-C, or because another worker has failed. Long loops call it
// every few microseconds to milliseconds.
void checkpoint();

}  // namespace bytemill
