#pragma once

#include <ucontext.h>

#include "profiler/agent/threads/thread_state.h"

// The kernel sends a CPU timer's signal from "task work", which normally runs on the way back to user mode,
// where it interrupts nothing. Three system calls run task work themselves, see the signal, and end early:
// io_uring_enter, io_uring_register and the KVM_RUN ioctl.
//
// They cannot be wrapped, since liburing and others make them without libc. And the kernel has overwritten
// the call's number with its result. So the clock signal's handler recognises them by their arguments, their
// result and the code before them, and makes the thread repeat the call when the handler returns.
namespace gyre::agent {

// Call in the clock signal's handler. `may_use_stack` says whether the thread's stack below its red zone is
// free to hold new arguments, which it is if the handler runs on another stack.
void resume_interrupted_call(ThreadState& thread, const siginfo_t& info, ucontext_t& context,
                             bool may_use_stack);

// Call in the handler, for a signal that the program ignores or has blocked, and that so would have
// interrupted nothing. A sleep that it has ended goes on, if it can do so with the same deadline. This may
// not return. `unnoticed` has the signals which, if pending, will not reach a handler of the program's
// either.
void resume_needlessly_interrupted_sleep(SignalMask unnoticed, ucontext_t& context, bool is_blocked);
// The same in the handler of a tick, which is delivered ahead of such a signal. Its return would make the
// kernel forget the sleep.
void resume_sleep_ahead_of(SignalMask unnoticed, ucontext_t& context);

// Call before one of the program's handlers runs. If its signal has interrupted a call, the program must see
// the EINTR. So the call is marked, and is not repeated even if a clock signal arrives at the same place when
// the handler returns.
void note_programs_signal(ucontext_t& context);

// Call before an io_uring_enter that is made through syscall(). It records when the wait began, so that a
// repeated wait ends at the original deadline.
void note_ring_wait(uint64_t flags, uint64_t extra);

}  // namespace gyre::agent
