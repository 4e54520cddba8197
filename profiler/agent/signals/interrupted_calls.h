#pragma once

#include <ucontext.h>

#include "profiler/agent/threads/thread_state.h"

// The kernel expires a CPU timer as "task work", normally on the way back to user mode. Three calls run that
// work themselves, see the timer's signal, and end early: io_uring_enter, io_uring_register and KVM_RUN. They
// cannot be wrapped, since liburing and others make them with their own instructions. So the clocks' handler
// recognises them by their arguments and result, and has the thread make them again.
namespace gyre::agent {

// In the clocks' handler. `may_use_stack` says whether the memory below the thread's red zone is free.
void resume_interrupted_call(ThreadState& thread, const siginfo_t& info, ucontext_t& context,
                             bool may_use_stack);

// Before a handler of the program's runs. A call that its signal has interrupted stays interrupted, even if
// a clock's signal is delivered at the same place when the handler returns.
void note_programs_signal(ucontext_t& context);

// Before an io_uring_enter that passes through gyre, so that its timeout can be resumed exactly.
void note_ring_wait(uint64_t flags, uint64_t extra);

}  // namespace gyre::agent
