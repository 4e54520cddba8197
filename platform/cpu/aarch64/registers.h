#pragma once

#include <ucontext.h>

#include <array>
#include <cstdint>
#include <span>

#include "platform/cpu/aarch64/encoding.h"
#include "platform/cpu/register_file.h"

// Stands for the frame of the function that it is in, for Registers::of_caller and SignalFrame::made_for. It
// is the caller's stack pointer, which the frame pointer does not tell on this CPU.
#define GYRE_THIS_FRAME() __builtin_dwarf_cfa()

namespace gyre::cpu {

// A signal's frame begins right below the stack pointer.
constexpr uintptr_t kRedZone = 0;

// The frame pointer points at the "frame record": the caller's frame pointer, and then the return address.
constexpr uintptr_t kReturnAddressOffset = 8;
// GCC puts the record at the bottom of the frame, so it gives only a bound for the caller's stack pointer.
constexpr bool kIsFrameRecordOnTop = false;

// The address of the code to which a saved return address leads. A function may have signed it, in the bits
// that addresses do not use. The instruction does nothing on a CPU that cannot sign.
[[gnu::always_inline]] inline uintptr_t code_address(uintptr_t return_address) {
  register uintptr_t link asm("x30") = return_address;
  asm("hint #7" : "+r"(link));  // xpaclri
  return link;
}

struct Registers : RegisterFile<33, /*Fp=*/29, /*Sp=*/31, /*Ip=*/32> {
  static constexpr int kLink = 30;
  // A frame that has made a call has no use for the link register. This value there says that the frame was
  // reached by the frame pointer, so that its stack pointer may really be higher.
  static constexpr uintptr_t kSpIsBound = 1;

  static Registers of_frame(uintptr_t ip, uintptr_t sp, uintptr_t fp, bool interrupted) {
    Registers registers{{{}, interrupted}};
    registers.values.fill(kUnknown);
    registers.values[kIp] = ip;
    registers.values[kSp] = sp;
    registers.values[kFp] = fp;
    return registers;
  }

  // The registers of a function's caller, given the function's GYRE_THIS_FRAME(). The function's record is
  // the last one below that, and all the frames from here to there have one.
  [[gnu::always_inline]] static Registers of_caller(const void* frame) {
    const auto sp = reinterpret_cast<uintptr_t>(frame);
    const auto* record = static_cast<const uintptr_t*>(__builtin_frame_address(0));
    while (record[0] < sp && record[0] > reinterpret_cast<uintptr_t>(record))
      record = reinterpret_cast<const uintptr_t*>(record[0]);
    return of_frame(code_address(record[1]), sp, record[0], false);
  }

  // `saved` is x0 to x30, sp and pc, as a signal's context, ptrace and perf all have them.
  template <class Word>
  static Registers of_words(const Word* saved) {
    Registers registers{{{}, true}};
    __builtin_memcpy(registers.values.data(), saved, sizeof registers.values);
    return registers;
  }

  static Registers of_context(const ucontext_t& context) {
    return of_words(reinterpret_cast<const char*>(&context) + offsetof(ucontext_t, uc_mcontext.regs));
  }

  // The registers of a blocked thread, as far as /proc/PID/task/TID/syscall tells them.
  static Registers of_system_call(uintptr_t ip, uintptr_t sp, std::span<const uint64_t> arguments) {
    Registers registers = of_frame(ip, sp, kUnknown, true);
    for (size_t i = 0; i < arguments.size() && i < 6; ++i) registers.values[i] = arguments[i];
    return registers;
  }
};

// The registers that a function must leave as it found them, apart from the stack pointer.
constexpr std::array<int8_t, 11> kPreservedRegisters = {
    19, 20, 21, 22, 23, 24, 25, 26, 27, 28, Registers::kFp};

// Where a call leaves its return address.
constexpr int8_t kReturnRegister = Registers::kLink;

// A system call takes its number in this register, and leaves it there.
constexpr int kNumberRegister = 8;
constexpr bool may_be_call_number(uint64_t value) { return static_cast<uint32_t>(value) < 1024; }

inline uintptr_t stack_pointer(const ucontext_t& context) { return context.uc_mcontext.sp; }

inline bool is_system_call_at(uintptr_t address, ProbePage probe_page) {
  return address % a64::kSize == 0 && probe_page(address) == 1 &&
         *reinterpret_cast<const uint32_t*>(address) == a64::kSystemCall;
}

// Whether the signal came on the way out of a system call. That leaves no trace in the registers, so only the
// instruction before can tell.
inline bool follows_system_call(const ucontext_t& context, ProbePage probe_page) {
  return may_be_call_number(context.uc_mcontext.regs[kNumberRegister]) &&
         is_system_call_at(context.uc_mcontext.pc - a64::kSize, probe_page);
}

}  // namespace gyre::cpu
