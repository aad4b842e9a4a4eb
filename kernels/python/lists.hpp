#pragma once

#include "python/glue.hpp"

namespace bytemill {

nb::object to_list(std::span<const uint32_t> ids);

void bind_lists(nb::module_& module);

}  // namespace bytemill
