#pragma once

#include <string>
#include <vector>

#include "platform/cpu/trace/traced_registers.h"
#include "tests/support/process.h"

namespace gyre::test {

// Runs a program to its first SIGTRAP, and from there an instruction at a time. It notes the calls and
// signals that are entered and left, which gives the true stack with no unwinding.
class Stepper {
 public:
  explicit Stepper(const Strings& command);
  Stepper(const Stepper&) = delete;
  Stepper& operator=(const Stepper&) = delete;
  ~Stepper();

  pid_t pid() const { return pid_; }
  pid_t tid() const { return tid_; }
  cpu::Registers registers() const { return registers_.for_unwinding(); }
  // The stack from its pointer up, as perf copies it.
  std::vector<char> copy_stack(size_t size) const;

  // False once the thread has ended.
  bool step();
  // Tells of a frame that was entered before the SIGTRAP. The outermost comes first.
  void add_caller(uintptr_t address, uintptr_t sp) { callers_.push_back({address, sp}); }
  // As a walk gives them: innermost first, and inside the call instruction.
  std::vector<uintptr_t> true_addresses() const;

 private:
  struct Caller {
    uintptr_t address;
    uintptr_t sp;  // it is the innermost frame again once the stack pointer is back here
  };

  void note_step(const TracedRegisters& before, bool has_entered_handler);

  pid_t pid_;
  pid_t tid_ = 0;
  TracedRegisters registers_;
  std::vector<Caller> callers_;
};

}  // namespace gyre::test
