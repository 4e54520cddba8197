#pragma once

#include "profiler/buffer/invitation.h"

namespace gyre::agent {

// Starts a detached collector from the `gyre` beside this library, and waits for its invitation.
// The collector reads the settings. On failure one line has said why.
bool launch_collector(buffer::Invitation& invitation);

}  // namespace gyre::agent
