#pragma once

#include <optional>

#include "platform/cpu/registers.h"

namespace gyre::cpu {

// The first argument of the system call that has just overwritten it, if the instructions that lead straight
// up to the call show where it came from, and it is still there.
std::optional<uint64_t> trace_first_argument(const mcontext_t& saved, ProbePage probe_page);

}  // namespace gyre::cpu
