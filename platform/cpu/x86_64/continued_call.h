#pragma once

#include <span>

#include "platform/cpu/raw_syscall.h"
#include "platform/cpu/traced_registers.h"

extern "C" const char gyre_continued_call[], gyre_continued_call_end[];

namespace gyre::cpu {

// A few instructions that a tracer copies into another process. With them, a thread whose system call has
// returned a short count makes another call for the rest, and the program gets the sum as the result. No step
// needs the tracer. The count so far is kept in the place of the sixth argument, so that one write of the
// registers can also redirect a call that has been cut short again.
struct ContinuedCall {
  // What the code takes from the thread's stack when the call is over.
  struct Frame {
    SyscallArguments arguments;
    uint64_t pc;
    uint64_t sp;
  };

  static std::span<const char> code() { return {+gyre_continued_call, +gyre_continued_call_end}; }

  // Whether the thread has just made a system call by this CPU's own convention, and nothing since.
  static bool follows_call(const TracedRegisters& registers) {
    return is_native(registers) && registers.system_call() >= 0 && registers.raw.rcx == registers.pc();
  }
  // False for a 32-bit program, whose calls have other numbers.
  static bool is_native(const TracedRegisters& registers) {
    constexpr uint64_t kLongModeSegment = 0x33;
    return registers.raw.cs == kLongModeSegment;
  }

  static uint64_t count_so_far(const TracedRegisters& registers) { return registers.raw.r9; }

  // The registers with which the thread makes the call again, by the instruction at `address`.
  static TracedRegisters enter(TracedRegisters from, uint64_t address, uint64_t sp,
                               const SyscallArguments& arguments, uint64_t count_so_far) {
    user_regs_struct& next = from.raw;
    next.rax = next.orig_rax;
    next.orig_rax = -1;
    next.rip = address;
    next.rsp = sp;
    next.rdi = arguments[0];
    next.rsi = arguments[1];
    next.rdx = arguments[2];
    next.r10 = arguments[3];
    next.r8 = arguments[4];
    next.r9 = count_so_far;
    return from;
  }
};

}  // namespace gyre::cpu
