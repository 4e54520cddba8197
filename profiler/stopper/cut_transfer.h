#pragma once

#include "platform/trace/traced_thread.h"

// A stop ends a transfer that is under way, such as a large write to a pipe, with a short count. /proc cannot
// tell beforehand, since it shows no system call for a running thread. So the thread is made to transfer the
// rest by itself, before the program sees the result (see cpu::ContinuedCall).
namespace gyre::stopper {

// For a CPU on which the kernel forgets a call's first argument: whether the process's own code keeps it.
bool can_repeat_calls(pid_t pid, pid_t tid);

// Call for each thread that has stopped, before it is let go. It does nothing unless a transfer has been cut.
// Returns the registers that show where the program is: for a thread that is transferring a rest, those of
// the program's own call.
cpu::Registers continue_cut_transfer(pid_t pid, TracedThread& thread);

}  // namespace gyre::stopper
