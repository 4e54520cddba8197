#pragma once

#include "profiler/buffer/invitation.h"

namespace gyre::agent {

// Starts a detached collector, by running the `gyre` that is installed beside this library, and waits for its
// invitation. The collector reads the GYRE_ settings. On failure, a line on standard error has given the
// reason.
bool launch_collector(buffer::Invitation& invitation);

}  // namespace gyre::agent
