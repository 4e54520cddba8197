#pragma once

#include "profiler/agent/threads/thread_state.h"

// What a thread does when the program uses its clock signal too.
//
// A signal of that number which the program handles, or has blocked, makes the thread move its clocks to the
// other of the two clock signals. The first is then the program's alone: it is really blocked when the
// program says so, and no tick can swallow it or come out of a signalfd. New threads and forks inherit the
// choice.
//
// If a blocked signal comes and the clocks cannot move, as when both signals are pending, it is deferred: the
// thread really blocks it and pauses its clocks, until the program next sets its mask or accepts a signal.
namespace gyre::agent {

// Makes sure that the kernel has gyre's handler for both clock signals. False if it cannot.
using InterceptBoth = bool (*)();

// Moves the calling thread's clocks to the other signal, if it can, and opens that signal in `real`: the mask
// that the thread will go on with. Call it with all signals blocked.
bool move_clocks(ThreadState& thread, SignalMask& real, InterceptBoth intercept);

// Call in the handler, for one of the two signals that no clock has sent. Returns whether the program is to
// get it now. If the program has it blocked, it is queued again and really blocked.
bool admit_programs_signal(ThreadState& thread, const siginfo_t& info, ucontext_t& context, bool is_handled,
                           InterceptBoth intercept);

// Unblocks the signal in the kernel again, if the thread was deferring one. If that is still pending, the
// handler simply gets it anew.
void stop_deferring_programs_signal();

// Discards pending clock signals. Call it while the signal is blocked. Returns whether one for the program is
// pending, which it leaves so.
bool drop_pending_clock_signals(const ThreadState& thread);

// Call before an exec. A blocked signal stays pending in the new program, and the kernel discards only those
// that came from timers, so the perf clock is closed and its signal discarded.
void leave_no_clock_signal_at_exec();

// Tells whether a wait has failed with EINTR only because of gyre, and should be retried. Construct it before
// the wait. There are two causes. A clock signal may have been delivered at its end, and no other. Or a
// signal for the whole process woke this thread, but a thread with a virtual block took it first and queued
// it again.
class FalseWakeupCheck {
 public:
  FalseWakeupCheck();
  bool explains(int result) const;

 private:
  unsigned requeue_count_;
  MaskView before_;
};

}  // namespace gyre::agent
