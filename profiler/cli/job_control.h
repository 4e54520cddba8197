#pragma once

#include <sys/types.h>

namespace gyre::cli {

// Stops or ends this process as `signal` does by default. If the process goes on, the signal is left blocked.
void take_default_action(int signal);

// A shell watches `gyre record`, and not the command that it runs. So when that child stops by `signal`, this
// stops this process in the same way, and returns with both running once either has been continued.
// Call it with SIGCONT and the stop signals blocked.
void stop_along_with(pid_t child, int signal);

}  // namespace gyre::cli
