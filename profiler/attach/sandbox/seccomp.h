#pragma once

#include <linux/filter.h>

#include <optional>
#include <vector>

#include "profiler/attach/remote_call/thread_stopper.h"

namespace gyre::attach {

using Filters = std::vector<std::vector<sock_filter>>;

// Reads the seccomp filters of the target's threads, so that libgyre.so can obey them. Throws an Error if
// they forbid a call that attaching needs, or cannot be read and so might kill the process. Returns nothing
// if reading them now would need a stop that costs more than `tolerated`.
std::optional<Filters> check_seccomp(ThreadStopper& stopper, StopCost tolerated);

}  // namespace gyre::attach
