#pragma once

#include <csignal>
#include <optional>

#include "profiler/agent/signals/brief_lock.h"

// gyre intercepts the clock signal, the signals that the user has chosen to start and stop the recording,
// and the spare clock signal once a thread has moved to it. For these, the kernel always has gyre's handler.
// The action that the program sets is only stored: sigaction reads it back, and gyre's handler carries it out
// for each signal that did not come from a clock.
//
// For other signals the kernel is given a stub in front of the program's handler. If the handler has
// SA_ONSTACK, the kernel builds its frame on gyre's signal stack, and the stub moves that frame to the
// program's (see signal_stacks.h). Any other handler gets a stub from handler_stubs.h.
namespace gyre::agent {

void intercept_signals();
// False if no thread may move its clocks. It can be called in a signal handler.
bool intercept_spare_signal();
bool is_intercepted(int signal);
// Whether the program has set a handler for `signal`, which must be an intercepted one.
bool program_handles(int signal);
bool program_ignores_intercepted_signal();

// sigaction() as the program sees it.
int change_programs_action(int signal, const struct sigaction* wanted, struct sigaction* previous);

// Keeps `is_intercepted(signal)` from changing, for a caller that gives the kernel an action for `signal`.
class ScopedActionChange {
 public:
  explicit ScopedActionChange(int signal);

 private:
  std::optional<ScopedBriefLock> lock_;
};

// Call in the child of a clone3 with CLONE_CLEAR_SIGHAND, where the kernel has reset all handlers. It
// installs gyre's again.
void forget_programs_handlers();

// Deletes every thread's timer, and gives the clock signals back to the program. This is for a seccomp filter
// that forbids returning from a signal handler.
void give_up_clock_signal();

// For the duration of an exec or a spawn, really blocks and ignores the intercepted signals that the program
// has blocked and ignored, so that the new program inherits that state.
class ScopedTrueSignalState {
 public:
  ScopedTrueSignalState();
  ScopedTrueSignalState(const ScopedTrueSignalState&) = delete;
  ScopedTrueSignalState& operator=(const ScopedTrueSignalState&) = delete;
  ~ScopedTrueSignalState();

  // Call in the child of a fork. Another thread may have been inside such a scope, and will never leave it
  // there.
  static void after_fork();

 private:
  SignalMask blocked_ = 0;
  bool is_counted_ = false;
  SignalMask ignored_ = 0;  // the signals ignored in a vfork child, which has its own dispositions
};

}  // namespace gyre::agent
