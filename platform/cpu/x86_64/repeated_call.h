#pragma once

#include <linux/io_uring.h>
#include <ucontext.h>

#include <cerrno>
#include <cstddef>
#include <cstring>
#include <ctime>
#include <utility>

#include "platform/cpu/raw_syscall.h"
#include "platform/cpu/registers.h"

extern "C" const char gyre_repeat_call[], gyre_repeat_call_result[];

namespace gyre::cpu {

// What lies on the thread's stack, below the red zone, while gyre_repeat_call makes a system call again.
struct RepeatedCall {
  // The program's registers.
  uint64_t rsi, r10, r8, r9, rip;
  uint64_t kept_result_plus_one;  // 0 if the repeated call's own result counts
  // Room for arguments that the kernel reads from memory.
  io_uring_getevents_arg wait;
  timespec timeout;
  int64_t deadline;
};
static_assert(sizeof(RepeatedCall) + kRedZone == 224 && offsetof(RepeatedCall, kept_result_plus_one) == 40);

// Views a signal's context as the end of a system call, so that a handler can identify the call and have the
// thread make it again. The kernel has overwritten the call's number with its result, but has left the
// arguments as they were.
class FinishedCall {
 public:
  static constexpr long kUnknownNumber = -1;
  static constexpr long kNoCall = -2;

  FinishedCall(ucontext_t& context, ProbePage probe_page)
      : context_(context), saved_(context.uc_mcontext.gregs), probe_page_(probe_page) {}

  // False if the signal certainly did not come at the end of a system call.
  bool is_plausible() const { return follows_system_call(context_, probe_page_); }
  long result() const { return saved_[REG_RAX]; }
  SyscallArguments arguments() const {
    const auto r = [&](int name) { return static_cast<uint64_t>(saved_[name]); };
    return {r(REG_RDI), r(REG_RSI), r(REG_RDX), r(REG_R10), r(REG_R8), r(REG_R9)};
  }
  // Call before using the first argument, which other CPUs lose. `guess()` would be their last resort.
  template <class Guess>
  bool recover_first_argument(Guess /*guess*/) {
    return true;
  }

  // The call's number if the code shows it, and otherwise kUnknownNumber or kNoCall.
  long number() const {
    uint8_t code[8];  // one byte; mov $number, %eax; syscall
    if (!read(saved_[REG_RIP] - sizeof code, code) || code[6] != 0x0f || code[7] != 0x05) return kNoCall;
    if (const uintptr_t slot = slot_of_number(code); slot != 0) {
      uint64_t number = 0;
      return read(slot, number) && number <= UINT16_MAX ? static_cast<long>(number) : kUnknownNumber;
    }
    // After these bytes, 0xb8 is part of a move to r8d, or of a load or a `lea`.
    const bool is_other_instruction = code[0] == 0x41 || code[0] == 0x8b || code[0] == 0x8d;
    return code[1] == 0xb8 && !is_other_instruction && code[4] == 0 && code[5] == 0 ? code[2] | code[3] << 8
                                                                                    : kUnknownNumber;
  }

  // Flags the call as interrupted by one of the program's own signals. The flag is a bit of r11, which every
  // system call overwrites, so it lasts until the thread's next one.
  void mark() { saved_[REG_R11] = (saved_[REG_EFL] ^ kMark) & kFlags; }
  bool is_marked() const { return ((saved_[REG_R11] ^ saved_[REG_EFL]) & kMark) != 0; }
  // Call once a tick has obeyed the flag, for CPUs on which it does not lapse by itself.
  void expire_mark() {}

  // Makes the thread run the same instruction again, as the kernel does to restart a call.
  void rewind(long number) {
    saved_[REG_RAX] = number;
    saved_[REG_RIP] -= 2;
  }

  // Where `repeat` keeps its data. That place is free only if the signal's frame is on another stack.
  RepeatedCall* place() const {
    return reinterpret_cast<RepeatedCall*>(saved_[REG_RSP] - kRedZone - sizeof(RepeatedCall));
  }

  // Makes the thread repeat the call with other `arguments`, of which the first and third must be unchanged.
  // The program then continues with its own registers. It gets the new result, or the old if `keeps_result`.
  void repeat(long number, const SyscallArguments& arguments, bool keeps_result) {
    RepeatedCall& call = *place();
    call.rsi = exchange(REG_RSI, arguments[1]);
    call.r10 = exchange(REG_R10, arguments[3]);
    call.r8 = exchange(REG_R8, arguments[4]);
    call.r9 = exchange(REG_R9, arguments[5]);
    call.rip = exchange(REG_RIP, reinterpret_cast<uintptr_t>(gyre_repeat_call));
    call.kept_result_plus_one = keeps_result ? result() + 1 : 0;
    exchange(REG_RSP, reinterpret_cast<uintptr_t>(&call));
    exchange(REG_RAX, number);
  }

  // If the thread is about to make a repeated call, makes that fail with EINTR instead.
  void interrupt_repetition() {
    if (!is_at(gyre_repeat_call)) return;
    saved_[REG_RAX] = -EINTR;
    saved_[REG_RCX] = saved_[REG_RIP] = reinterpret_cast<greg_t>(gyre_repeat_call_result);
    mark();
  }

  // Whether the finished call was made by `repeat`. If so, `repetition` is its data.
  bool is_repetition() const { return is_at(gyre_repeat_call_result); }
  RepeatedCall& repetition() const { return *reinterpret_cast<RepeatedCall*>(saved_[REG_RSP]); }

 private:
  static constexpr greg_t kMark = 1 << 21;
  static constexpr greg_t kFlags = (1 << 22) - 1;

  template <class T>
  bool read(uintptr_t address, T& value) const {
    if (probe_page_(address) != 1 || probe_page_(address + sizeof value - 1) != 1) return false;
    std::memcpy(&value, reinterpret_cast<const void*>(address), sizeof value);
    return true;
  }

  // From glibc 2.41 on, the cancellable calls share their code, which gets the number as an argument on the
  // stack. Returns the address of that argument, or 0 for other code.
  uintptr_t slot_of_number(const uint8_t (&code)[8]) const {
    constexpr uint32_t kLoadRax = 0x24448b48;   // mov disp8(%rsp), %rax
    constexpr uint32_t kLoadRsi = 0x24748b48;   // mov disp8(%rsp), %rsi
    constexpr uint32_t kStoreR11 = 0x245c894c;  // mov %r11, disp8(%rsp)
    const auto is = [](const uint8_t* bytes, uint32_t instruction) {
      uint32_t found = 0;
      std::memcpy(&found, bytes, sizeof found);
      return found == instruction && bytes[4] < 0x80;
    };
    const uintptr_t sp = saved_[REG_RSP];
    if (is(code + 1, kLoadRax)) return sp + code[5];

    // A process with threads is in __syscall_cancel_arch. Its caller has loaded the number into rsi, and then
    // only moved other registers.
    uintptr_t return_address = 0;
    uint8_t caller[32];
    if (!is(code + 1, kStoreR11) || !read(sp, return_address) ||
        !read(return_address - sizeof caller, caller)) {
      return 0;
    }
    const auto moves_other_register = [](const uint8_t* bytes) {
      const bool sets_rsi = (bytes[0] & 1) == 0 && (bytes[2] & 7) == 6;
      return (bytes[0] & 0xf8) == 0x48 && bytes[1] == 0x89 && bytes[2] >= 0xc0 && !sets_rsi;
    };
    size_t end = sizeof caller - 5;
    if (caller[end] != 0xe8) return 0;
    while (end >= 8 && moves_other_register(caller + end - 3)) end -= 3;
    return is(caller + end - 5, kLoadRsi) ? sp + sizeof return_address + caller[end - 1] : 0;
  }

  bool is_at(const char* label) const { return saved_[REG_RIP] == reinterpret_cast<greg_t>(label); }
  uint64_t exchange(int name, uint64_t value) {
    return std::exchange(saved_[name], static_cast<greg_t>(value));
  }

  ucontext_t& context_;
  gregset_t& saved_;
  ProbePage probe_page_;
};

}  // namespace gyre::cpu
