#pragma once

#include <sys/types.h>

namespace gyre::cli {

// A shell watches `gyre record`, and not the command that it runs. So when that child stops by `signal`, this
// stops this process in the same way, and returns with both running once either has been continued.
// Call it with SIGCONT and the stop signals blocked.
void stop_along_with(pid_t child, int signal);

}  // namespace gyre::cli
