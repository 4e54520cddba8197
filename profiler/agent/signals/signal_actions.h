#pragma once

#include <csignal>

// gyre's handler stays installed for the signals that it borrows: the clock signal, and those that
// start and stop the recording. What the program sets for them is remembered, read back, and carried
// out for the signals that are the program's own.
//
// The program's handlers that ask for the alternate stack are entered through a stub, which moves
// their frame from gyre's signal stack to the program's. All others get a stub of handler_stubs.h.
namespace gyre::agent {

void borrow_signals();
bool is_borrowed(int signal);
// For a borrowed signal.
bool program_handles(int signal);
bool program_ignores_borrowed_signal();

// sigaction() as the program sees it.
int change_programs_action(int signal, const struct sigaction* wanted, struct sigaction* previous);

// In a child for which the kernel has reset all handlers, gyre's among them.
void forget_programs_handlers();

// Silences both clocks in every thread for good, for a sandbox that forbids returning from a handler.
void give_up_clock_signal();

// Around exec and spawn: shows the kernel what the program believes, for the new program to inherit.
class ScopedTrueSignalState {
 public:
  ScopedTrueSignalState();
  ScopedTrueSignalState(const ScopedTrueSignalState&) = delete;
  ScopedTrueSignalState& operator=(const ScopedTrueSignalState&) = delete;
  ~ScopedTrueSignalState();

  // Another thread may have been in such a scope.
  static void after_fork();

 private:
  bool blocked_ = false;
  bool is_counted_ = false;
  unsigned long ignored_ = 0;  // in a vfork child, whose dispositions are its own
};

}  // namespace gyre::agent
