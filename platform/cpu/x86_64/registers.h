#pragma once

#include <ucontext.h>

#include <array>
#include <cstdint>
#include <span>

#include "platform/cpu/register_file.h"

// Stands for the frame of the function that it is in, for Registers::of_caller and SignalFrame::made_for.
#define GYRE_THIS_FRAME() __builtin_frame_address(0)

namespace gyre::cpu {

// Bytes below the stack pointer that a function may use, and that a signal leaves alone.
constexpr uintptr_t kRedZone = 128;

// In a frame that keeps a frame pointer, the return address lies this far above it.
constexpr uintptr_t kReturnAddressOffset = 8;
// Whether the caller's frame always begins just above those two words.
constexpr bool kIsFrameRecordOnTop = true;

// The address of the code to which a saved return address leads.
constexpr uintptr_t code_address(uintptr_t return_address) { return return_address; }

struct Registers : RegisterFile<17, /*Fp=*/6, /*Sp=*/7, /*Ip=*/16> {
  static Registers of_frame(uintptr_t ip, uintptr_t sp, uintptr_t fp, bool interrupted) {
    constexpr uintptr_t kU = kUnknown;  // spelt out, as filling the array takes ten times as long
    Registers registers{{{kU, kU, kU, kU, kU, kU, kU, kU, kU, kU, kU, kU, kU, kU, kU, kU, kU}, interrupted}};
    registers.values[kIp] = ip;
    registers.values[kSp] = sp;
    registers.values[kFp] = fp;
    return registers;
  }

  // The registers of a function's caller, given the function's GYRE_THIS_FRAME().
  static Registers of_caller(const void* frame) {
    const auto* saved = static_cast<const uintptr_t*>(frame);
    return of_frame(saved[1], reinterpret_cast<uintptr_t>(saved + 2), saved[0], false);
  }

  static Registers of_context(const gregset_t& saved) {
    constexpr int kOrder[kCount] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                    REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                    REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    Registers registers{{{}, true}};
    for (int i = 0; i < kCount; ++i) registers.values[i] = saved[kOrder[i]];
    return registers;
  }

  static Registers of_context(const ucontext_t& context) { return of_context(context.uc_mcontext.gregs); }

  // The registers of a blocked thread, as far as /proc/PID/task/TID/syscall tells them.
  static Registers of_system_call(uintptr_t ip, uintptr_t sp, std::span<const uint64_t> arguments) {
    constexpr int kArgumentRegisters[] = {5, 4, 1, 10, 8, 9};
    Registers registers = of_frame(ip, sp, kUnknown, true);
    for (size_t i = 0; i < arguments.size() && i < 6; ++i)
      registers.values[kArgumentRegisters[i]] = arguments[i];
    return registers;
  }
};

// The registers that a function must leave as it found them, apart from the stack pointer.
constexpr std::array<int8_t, 6> kPreservedRegisters = {3, Registers::kFp, 12, 13, 14, 15};

// Where a call leaves its return address. The instruction pointer stands for the stack.
constexpr int8_t kReturnRegister = Registers::kIp;

inline uintptr_t stack_pointer(const ucontext_t& context) { return context.uc_mcontext.gregs[REG_RSP]; }

// Whether the signal came on the way out of a system call. The `syscall` instruction leaves its return
// address in rcx and the flags in r11. Both are checked, since `call *%rcx` also makes rcx equal rip.
inline bool follows_system_call(const ucontext_t& context, ProbePage /*probe_page*/) {
  const gregset_t& saved = context.uc_mcontext.gregs;
  return saved[REG_RCX] == saved[REG_RIP] && ((saved[REG_R11] ^ saved[REG_EFL]) & 0xeff) == 0 &&
         saved[REG_R11] >> 22 == 0;
}

}  // namespace gyre::cpu
