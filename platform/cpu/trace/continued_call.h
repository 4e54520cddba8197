#pragma once

#include <span>
#include <string_view>

#include "platform/cpu/raw_syscall.h"
#include "platform/cpu/trace/traced_registers.h"

extern "C" const char gyre_continued_call[], gyre_continued_call_end[];

namespace gyre::cpu {

// A few instructions that a tracer copies into another process. With them, a thread whose system call has
// returned a short count makes another call for the rest, and the program gets the sum as the result. No step
// needs the tracer. The count so far is kept in the place of the sixth argument, so that one write of the
// registers can also redirect a call that has been cut short again.
//
// Each CPU has its own continued_call.S and continued_call.cpp.
struct ContinuedCall {
  // What lies on the thread's stack during the call.
  struct Frame {
    uint64_t return_address;  // for a cancellation point
    SyscallArguments arguments;
    uint64_t pc;
    uint64_t sp;
    uint64_t link;  // the register kReturnRegister
  };
  // Where the code and the frame are.
  struct Places {
    uint64_t code;
    uint64_t frame;
  };

  static std::span<const char> code() { return {+gyre_continued_call, +gyre_continued_call_end}; }

  // Whether the thread has just made a system call by this CPU's own convention, and nothing since.
  static bool follows_call(const TracedRegisters& registers);
  // Whether a function of libc's with this code keeps what is needed to repeat its system call.
  static bool keeps_arguments(std::string_view wrapper);
  // Whether the code can go back to `pc` with all that the program has in its registers there.
  static bool can_return(pid_t tid, uint64_t pc);

  // For a thread that has just made a system call: the places, if that call was a continued one.
  // `by_point` says that it was made by a cancellation point.
  static Places presumed_places(pid_t tid, const TracedRegisters& registers, bool by_point);
  static uint64_t count_so_far(const TracedRegisters& registers) {
    return registers.system_call_arguments()[5];
  }

  // The registers with which the thread makes the call again: by the cancellation point at `point`, or by the
  // code itself if that is 0.
  static TracedRegisters enter(TracedRegisters from, Places places, uint64_t point,
                               SyscallArguments arguments, uint64_t count_so_far);
};

}  // namespace gyre::cpu
