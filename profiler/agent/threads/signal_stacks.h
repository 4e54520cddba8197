#pragma once

#include "profiler/agent/threads/thread_state.h"

// The kernel's alternate signal stack is always gyre's, so that a sample never lands on a stack of the
// program's, which may be tiny or long since freed. The one that the program sets is only remembered,
// and its handlers' frames are moved there (see signal_actions.h).
namespace gyre::agent {

// Go asks the kernel itself for the signal stack, and must find its handlers on it, so there they stay.
// It is known by the way in which it takes SIGURG.
inline constinit std::atomic<bool> has_go_runtime;

// In a handler the stack is set through `context`, since returning from the handler restores it.
void install_signal_stack(ThreadState& thread, ucontext_t* context);
// False if the thread is running on it.
bool remove_signal_stack(ThreadState& thread);

// sigaltstack() as the program sees it. Returns 0 or -errno.
long change_programs_signal_stack(ThreadState& thread, const stack_t* wanted, stack_t* previous);

inline bool is_on_stack(const stack_t& stack, uintptr_t sp) {
  return (stack.ss_flags & SS_DISABLE) == 0 &&
         sp - 1 - reinterpret_cast<uintptr_t>(stack.ss_sp) < stack.ss_size;
}

}  // namespace gyre::agent
