#pragma once

#include <vector>

#include "profiler/stacks/code.h"

namespace gyre::stacks {

// The addresses to which the function at `leaf` may return, the likeliest first, if the function that it
// returns to will itself return to `outer_return`. Empty if no direct call precedes that address.
std::vector<uintptr_t> possible_callers(Code& code, StackMemory& memory, uintptr_t leaf,
                                        uintptr_t outer_return);

}  // namespace gyre::stacks
