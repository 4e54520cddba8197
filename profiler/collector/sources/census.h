#pragma once

#include "profiler/collector/sources/live_process.h"

namespace gyre::collector {

// Holds the list of a process's threads against the kernel's, a few times a second. It finds the threads
// that the library does not know of, those that run and send no samples, names that were set through
// /proc, and threads that ended without a word.
void take_census(LiveProcess& process, History& history, int64_t interval, int64_t now);

void read_thread_name(const LiveProcess& process, LiveThread& thread);

}  // namespace gyre::collector
