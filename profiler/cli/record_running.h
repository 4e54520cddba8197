#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "profiler/cli/record_summary.h"

namespace gyre::cli {

// `gyre record -p`. Returns the exit status, or throws an Error if a process cannot be recorded in that mode.
int record_running(const std::vector<pid_t>& pids, const std::string& mode, bool follows_children,
                   const Afterwards& afterwards);

}  // namespace gyre::cli
