#pragma once

#include <linux/filter.h>

#include <optional>
#include <vector>

#include "profiler/attach/borrower.h"

namespace gyre::attach {

using Filters = std::vector<std::vector<sock_filter>>;

// The seccomp filters of the target's threads, for the library to respect. Throws an Error if they forbid
// what attaching needs, or if they cannot be read and so might kill the process for it.
// Empty if reading them just now would cost more than `tolerated`.
std::optional<Filters> check_seccomp(Borrower& borrower, StopCost tolerated);

}  // namespace gyre::attach
