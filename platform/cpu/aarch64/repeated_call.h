#pragma once

#include <linux/io_uring.h>
#include <ucontext.h>

#include <csignal>
#include <cstddef>
#include <ctime>
#include <optional>

#include "platform/cpu/first_argument.h"
#include "platform/cpu/raw_syscall.h"
#include "platform/cpu/registers.h"

extern "C" const char gyre_repeat_call[], gyre_repeat_call_result[];

namespace gyre::cpu {

// What lies on the thread's stack while gyre_repeat_call makes a system call again. A system call must leave
// every register but x0 as it was, so there is none by which to jump back. The way back is rt_sigreturn, and
// this begins with a signal's frame.
struct alignas(16) RepeatedCall {
  ucontext_t& programs() { return *reinterpret_cast<ucontext_t*>(context); }

  siginfo_t unused;
  unsigned char context[offsetof(ucontext_t, uc_mcontext.__reserved) + sizeof(fpsimd_context) + 16];
  uint64_t keeps_result;
  uint64_t first_argument;
  // Room for arguments that the kernel reads from memory.
  io_uring_getevents_arg wait;
  timespec timeout;
  int64_t deadline;
  // rt_sigreturn refuses a frame if one of full size would reach past the end of the address space.
  unsigned char rest_of_frame[3488];
};
static_assert(sizeof(RepeatedCall) == 4688 && sizeof(siginfo_t) + sizeof(ucontext_t) == 4688 &&
              offsetof(RepeatedCall, keeps_result) == 1136 &&
              offsetof(RepeatedCall, context) + offsetof(ucontext_t, uc_mcontext.regs) == 312);

// Views a signal's context as the end of a system call, so that a handler can identify the call and have the
// thread make it again. The kernel has overwritten the first argument with the result, but has left the
// number and the other arguments as they were.
class FinishedCall {
 public:
  static constexpr long kUnknownNumber = -1;

  FinishedCall(ucontext_t& context, ProbePage probe_page)
      : context_(context), saved_(context.uc_mcontext), probe_page_(probe_page) {}

  // False if the signal certainly did not come at the end of a system call.
  bool is_plausible() const { return follows_system_call(context_, probe_page_); }
  long result() const { return static_cast<long>(saved_.regs[0]); }
  long number() const { return static_cast<uint32_t>(saved_.regs[kNumberRegister]); }
  // The first is 0 until it has been recovered.
  SyscallArguments arguments() const {
    const auto& x = saved_.regs;
    return {first_argument_.value_or(0), x[1], x[2], x[3], x[4], x[5]};
  }
  // Finds the first argument from the code before the call, or else by `guess()`.
  template <class Guess>
  bool recover_first_argument(Guess guess) {
    first_argument_ =
        is_repetition() ? repetition().first_argument : trace_first_argument(context_, probe_page_);
    if (!first_argument_) first_argument_ = guess();
    return first_argument_.has_value();
  }

  // Flags the call as interrupted by one of the program's own signals. No register is free for that, so the
  // flag is kept in a table, under the registers' values. It would also match the next call that is just the
  // same, and so has to be expired once a tick has obeyed it.
  void mark();
  bool is_marked() const;
  void expire_mark();

  // Makes the thread run the same instruction again, as the kernel does to restart a call.
  void rewind(long number) {
    saved_.regs[0] = first_argument_.value_or(0);
    saved_.regs[kNumberRegister] = number;
    saved_.pc -= a64::kSize;
  }

  // Where `repeat` keeps its data. That place is free only if the signal's frame is on another stack.
  RepeatedCall* place() const { return reinterpret_cast<RepeatedCall*>(saved_.sp) - 1; }

  // Makes the thread repeat the call with other `arguments`. The program then continues with its own
  // registers. It gets the new result, or the old if `keeps_result`.
  void repeat(long number, const SyscallArguments& arguments, bool keeps_result);

  // If the thread is about to make a repeated call, makes that fail with EINTR instead.
  void interrupt_repetition();

  // Whether the finished call was made by `repeat`. If so, `repetition` is its data.
  bool is_repetition() const { return saved_.pc == reinterpret_cast<uintptr_t>(gyre_repeat_call_result); }
  RepeatedCall& repetition() const { return *reinterpret_cast<RepeatedCall*>(saved_.sp); }

 private:
  ucontext_t& context_;
  mcontext_t& saved_;
  ProbePage probe_page_;
  std::optional<uint64_t> first_argument_;
};

}  // namespace gyre::cpu
