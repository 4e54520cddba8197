#pragma once

#include "profiler/agent/thread_state.h"

// Coming to a process that is already running: attached by `gyre record -p`, or opened with dlopen.
namespace gyre::agent {

// Whether `gyre record -p` is using the calling thread to load the library. It will call in next.
bool is_being_attached();

// After joining: puts the wrappers in force if libc is ahead of them, and adopts the threads that it has
// made.
void catch_up();

// The calling thread's state if it has been adopted and has had no clock signal yet, now set up. Or null.
ThreadState* settle_if_adopted();

}  // namespace gyre::agent
