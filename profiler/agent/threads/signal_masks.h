#pragma once

#include "profiler/agent/threads/thread_state.h"

// When the program blocks the clock signal, gyre only notes that, and the signal stays open. The
// program reads its mask back as it set it. If a SIGURG of the program's own then comes, it is queued
// again and the signal really blocked, with the thread's clocks off, until the program takes it.
namespace gyre::agent {

// glibc keeps 32 and 33 for itself.
constexpr SignalMask kBlockable =
    ~(signal_bit(SIGKILL) | signal_bit(SIGSTOP) | signal_bit(32) | signal_bit(33));

// At a thread's start: turns a real block of the clock signal into a noted one.
void take_over_mask(ThreadState& thread);
// The same for a mask that is not in force yet. Returns the one to use in its place.
SignalMask take_over_mask(ThreadState& thread, SignalMask mask);
// While the signal is blocked. Returns whether one of the program's is pending, which it stays.
bool drop_pending_clock_signals(const ThreadState& thread);

// A signal that is blocked stays pending in the new program. The kernel takes back only those of timers.
void leave_no_clock_signal_at_exec();

// Whether the program takes the clock signal to be blocked, given the thread's real mask.
bool blocks_clock_signal(const MaskView& view, SignalMask real);

bool is_noted_for_caller(const MaskView& view);

// pthread_sigmask() as the program sees it.
int change_programs_mask(int how, const sigset_t* set, sigset_t* previous);

// In the handler, for a SIGURG of the program's that it has blocked.
void hold_programs_signal(ThreadState& thread, siginfo_t& info, ucontext_t& context);
// Opens the signal again if it was held. If it is still pending, it is simply held anew.
void stop_holding_programs_signal();

// Tells whether a wait has just failed with EINTR only because of gyre. A clock's signal may have been
// pending from inside a handler. Or a SIGURG for the whole process woke this thread, and a running thread
// that has it blocked took it first and queued it again.
class FalseWakeupCheck {
 public:
  FalseWakeupCheck();
  bool explains(int result) const;

 private:
  unsigned detours_;
  MaskView before_;
};

// For the length of a call such as sigsuspend or ppoll, which has a mask of its own.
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
