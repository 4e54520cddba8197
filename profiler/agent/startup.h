#pragma once

#include "profiler/buffer/invitation.h"

namespace gyre::agent {

// Joins the recording that the environment names, or starts one. Only the first call does anything.
// The library's constructor calls it, and so does the making of a thread before that.
void start();

// Joins a recording and profiles the calling thread.
bool join(const buffer::Invitation& invitation);

// In the child of a fork.
void after_fork();

}  // namespace gyre::agent
