#pragma once

#include <linux/filter.h>

#include <vector>

#include "profiler/attach/target.h"

namespace gyre::attach {

using Filters = std::vector<std::vector<sock_filter>>;

// The seccomp filters of the target's threads, for the library to respect. Throws an Error if they forbid
// what attaching needs, or if they cannot be read and so might kill the process for it.
Filters check_seccomp(const Target& target, int64_t& longest_pause);

}  // namespace gyre::attach
