#pragma once

#include "profiler/agent/threads/thread_state.h"

// The alternate signal stack that the kernel knows is gyre's, so that no sample is taken on one of the
// program's, which may be tiny or already freed. The stack that the program sets is only stored, and the
// frames of its handlers are moved there (see signal_actions.h).
namespace gyre::agent {

// Whether the program has Go's runtime. Go asks the kernel directly for the signal stack, and aborts unless
// its handlers run on that stack, so their frames are not moved.
inline constinit std::atomic<bool> has_go_runtime;

// Gives the calling thread gyre's signal stack. In a handler, pass its `context`: the return from a handler
// restores the stack that is named there. Otherwise pass null.
void install_signal_stack(ThreadState& thread, ucontext_t* context);
// Takes gyre's signal stack away from the calling thread. False if that fails, as when the thread is running
// on it.
bool remove_signal_stack(ThreadState& thread);

// sigaltstack() as the program sees it. Returns 0 or -errno.
long change_programs_signal_stack(ThreadState& thread, const stack_t* wanted, stack_t* previous);

inline bool is_on_stack(const stack_t& stack, uintptr_t sp) {
  return (stack.ss_flags & SS_DISABLE) == 0 &&
         sp - 1 - reinterpret_cast<uintptr_t>(stack.ss_sp) < stack.ss_size;
}

// For a handler of the program's whose frame is at `frame`: its thread's state, if a sample would be taken on
// gyre's signal stack with nothing else on it. Otherwise null, since the stack in use may have no room for
// one.
inline ThreadState* thread_with_free_signal_stack(const ucontext_t& context, uintptr_t frame) {
  const bool is_free =
      context.uc_stack.ss_size == ThreadState::kSignalStackSize && !is_on_stack(context.uc_stack, frame);
  return is_free ? interrupted_thread_state(context) : nullptr;
}

}  // namespace gyre::agent
