#pragma once

#include "profiler/buffer/invitation.h"

namespace gyre::agent {

// Joins the recording that the environment names, or starts a collector. Only the first call does anything.
// The library's constructor calls it, and so does the creation of a thread before that constructor has run.
void start();

// Connects to the collector, installs the signal handlers, and starts sampling the calling thread.
bool join(const buffer::Invitation& invitation);

// Call before any other fork handler is registered. gyre's must run first in the child, since the others may
// start threads.
void register_fork_handler();

// Call in the child of a fork. It gives the child a channel and a timer of its own.
void after_fork();

}  // namespace gyre::agent
