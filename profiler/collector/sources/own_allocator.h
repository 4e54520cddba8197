#pragma once

#include <optional>
#include <string_view>

#include "platform/unique_fd.h"

namespace gyre::collector {

// A function by which an executable's full symbol table shows that an allocator is linked into it. The
// process cannot tell if the function is hidden from the loader.
std::optional<std::string_view> own_allocator_of(const UniqueFd& executable);

}  // namespace gyre::collector
