#pragma once

#include <sys/types.h>

#include <thread>

namespace gyre {

// Prevents a deadlock between PTRACE_SEIZE and exec. Keep one while seizing further threads of a process.
//
// An exec kills the process's other threads, and waits until their tracer has reaped them. Meanwhile it holds
// a lock that PTRACE_SEIZE waits for. So a background thread reaps the traced threads that have died.
[[nodiscard]] std::jthread start_thread_reaper(pid_t pid);

// Leaves alone a thread that is alive, or is not traced. It may be called in a signal handler.
void reap_if_dead(pid_t tid);

}  // namespace gyre
