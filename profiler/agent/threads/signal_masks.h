#pragma once

#include "profiler/agent/threads/thread_state.h"

// Threads must be sampled even if the program blocks the clock signal, by a call or by a handler's mask. So
// such a block is only virtual: gyre records it in the thread's MaskView, and the signal stays unblocked in
// the kernel. The program reads its mask back as it set it. shared_signal.h deals with a signal of the same
// number that is meant for the program.
//
// siglongjmp, the return from a handler and raw system calls change the mask without passing a wrapper. If
// they unblock any signal that was blocked together with the clock signal, the virtual block is taken to have
// ended.
namespace gyre::agent {

// glibc reserves the signals 32 and 33, and lets no program block them.
constexpr SignalMask kBlockable =
    ~(signal_bit(SIGKILL) | signal_bit(SIGSTOP) | signal_bit(32) | signal_bit(33));

// Call when a thread starts. It turns a real block of the clock signal, or a handler's, into a lasting
// virtual one.
void virtualise_mask(ThreadState& thread);
// The same for a mask that the thread is about to get. Returns the mask to use in its place.
SignalMask virtualise_mask(ThreadState& thread, SignalMask mask);
// The same for the mask of a handler that is about to run, and will return to the mask `interrupted`. Call it
// for every handler, with a `mask` of 0 if that is known not to have the clock signal.
SignalMask virtualise_handlers_mask(MaskView& view, SignalMask interrupted, SignalMask mask);

// The signals that the program has blocked although the kernel may not. `real` is the thread's mask in the
// kernel. The first is the sum of the other two.
SignalMask virtual_blocks(const MaskView& view, SignalMask real);
SignalMask lasting_blocks(const MaskView& view, SignalMask real);
SignalMask handlers_block(const MaskView& view, SignalMask real);

// False if `view` certainly has no virtual block that applies to the caller. It has none for a vfork child
// that has set its own mask.
bool may_block_virtually(const MaskView& view);

// pthread_sigmask() as the program sees it.
int change_programs_mask(int how, const sigset_t* set, sigset_t* previous);

// Suspends a virtual block during a call such as sigsuspend or ppoll, if the call's own mask unblocks the
// signal.
class ScopedTemporaryMask {
 public:
  explicit ScopedTemporaryMask(const sigset_t& mask);
  ScopedTemporaryMask(const ScopedTemporaryMask&) = delete;
  ScopedTemporaryMask& operator=(const ScopedTemporaryMask&) = delete;
  ~ScopedTemporaryMask();

 private:
  MaskView* view_ = nullptr;
  SignalMask lifted_ = 0;
  SignalMask added_by_handler_ = 0;
  MaskedWait outer_wait_ = MaskedWait::kNone;
};

}  // namespace gyre::agent
