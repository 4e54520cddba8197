#pragma once

#include "profiler/agent/threads/thread_state.h"

// Threads must be sampled even if the program blocks the clock signal. So such a block is only virtual: gyre
// records it in the thread's MaskView, and the signal stays unblocked in the kernel. The program reads its
// mask back as it set it.
//
// If a SIGURG that is meant for the program then arrives, it is deferred. gyre queues it again, really blocks
// the signal, and pauses the thread's clocks, until the program unblocks or accepts the signal.
namespace gyre::agent {

// glibc reserves the signals 32 and 33, and lets no program block them.
constexpr SignalMask kBlockable =
    ~(signal_bit(SIGKILL) | signal_bit(SIGSTOP) | signal_bit(32) | signal_bit(33));

// Call when a thread starts. It turns a real block of the clock signal into a virtual one.
void virtualise_mask(ThreadState& thread);
// The same for a mask that the thread is about to get. Returns the mask to use in its place.
SignalMask virtualise_mask(ThreadState& thread, SignalMask mask);
// Discards pending clock signals. Call it while the signal is blocked. Returns whether a SIGURG for the
// program is pending, which it leaves so.
bool drop_pending_clock_signals(const ThreadState& thread);

// Call before an exec. A blocked signal stays pending in the new program, and the kernel discards only those
// that came from timers, so the perf clock is closed and its signal discarded.
void leave_no_clock_signal_at_exec();

// Whether the clock signal is blocked as the program sees it. `real` is the thread's mask in the kernel.
bool blocks_clock_signal(const MaskView& view, SignalMask real);

// Whether `view` has a virtual block that applies to the caller. It does not in a vfork child that has set
// its own mask.
bool is_virtually_blocked_for_caller(const MaskView& view);

// pthread_sigmask() as the program sees it.
int change_programs_mask(int how, const sigset_t* set, sigset_t* previous);

// Call in the handler, for a SIGURG that is meant for the program while the program has it blocked.
void defer_programs_signal(ThreadState& thread, siginfo_t& info, ucontext_t& context);
// Unblocks the signal in the kernel again, if the thread was deferring one. If that is still pending, the
// handler simply defers it anew.
void stop_deferring_programs_signal();

// Tells whether a wait has failed with EINTR only because of gyre, and should be retried. Construct it before
// the wait. There are two causes. The wait's own mask may have unblocked a pending clock signal. Or a SIGURG
// for the whole process woke this thread, but a thread with a virtual block took it first and queued it
// again.
class FalseWakeupCheck {
 public:
  FalseWakeupCheck();
  bool explains(int result) const;

 private:
  unsigned requeue_count_;
  MaskView before_;
};

// Suspends a virtual block during a call such as sigsuspend or ppoll, if the call's own mask unblocks the
// signal.
class ScopedTemporaryMask {
 public:
  explicit ScopedTemporaryMask(const sigset_t* mask);
  ScopedTemporaryMask(const ScopedTemporaryMask&) = delete;
  ScopedTemporaryMask& operator=(const ScopedTemporaryMask&) = delete;
  ~ScopedTemporaryMask();

 private:
  ThreadState* lifted_ = nullptr;
};

}  // namespace gyre::agent
