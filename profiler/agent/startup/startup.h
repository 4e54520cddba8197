#pragma once

#include "profiler/buffer/invitation.h"

namespace gyre::agent {

// Joins the recording that the environment names, or starts one. Only the first call does anything.
// The library's constructor calls it, and so does the making of a thread before that.
void start();

// Joins a recording and profiles the calling thread.
bool join(const buffer::Invitation& invitation);

// Call before any other is registered, so that gyre's runs first: the others may start threads.
void register_fork_handler();

// In the child of a fork.
void after_fork();

}  // namespace gyre::agent
