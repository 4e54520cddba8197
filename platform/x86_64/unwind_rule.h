#pragma once

#include <cstddef>
#include <cstdint>

#include "platform/signal_safe/address_space.h"
#include "platform/x86_64/registers.h"

namespace gyre::cpu {

// How to get from a frame to its caller's, in one word. The frame's base (DWARF's CFA) is the
// caller's stack pointer, and the return address lies just below it.
struct UnwindRule {
  enum Kind : uint8_t {
    kUnavailable,   // could not be worked out just now; never cached
    kFromSp,        // base = sp + base_offset
    kFromFp,        // base = fp + base_offset
    kRealigned,     // base is stored at fp + base_offset, and the caller's fp at fp
    kNoTable,       // all that is left is to trust fp
    kSignalReturn,  // a ucontext lies at sp
    kComplex,       // needs a full libunwind step
    kOutermost,
    kStackBottom,  // a return address planted by makecontext or the like, which no call precedes
  };

  int32_t base_offset = 0;
  int16_t saved_fp_offset : 12 = 0;  // in words from the base; 0 if the frame leaves fp as it is
  Kind kind : 4 = kUnavailable;
  uint16_t module = 0;  // LoadedModule::id, or 0
};
static_assert(sizeof(UnwindRule) == 8);

// The three registers that the common rules need.
struct FrameState {
  uintptr_t ip;
  uintptr_t sp;
  uintptr_t fp;
};

// Applies kFromSp, kFromFp, kRealigned or kNoTable. `stack.load(address, value)` checks every read.
template <class Stack>
[[gnu::always_inline]] inline bool step(UnwindRule rule, FrameState& frame, Stack& stack) {
  uintptr_t base = 0;
  uintptr_t saved_fp = 0;
  if (rule.kind <= UnwindRule::kFromFp) [[likely]] {
    base = (rule.kind == UnwindRule::kFromSp ? frame.sp : frame.fp) + rule.base_offset;
    if (rule.saved_fp_offset != 0) saved_fp = base + rule.saved_fp_offset * 8;
  } else if (rule.kind == UnwindRule::kRealigned) {
    if (!stack.load(frame.fp + rule.base_offset, base)) return false;
    saved_fp = frame.fp;
  } else {
    constexpr uintptr_t kLargestGuessedFrame = 1 << 20;
    if (frame.fp % 8 != 0 || frame.fp - frame.sp > kLargestGuessedFrame) return false;
    base = frame.fp + 16;
    saved_fp = frame.fp;
  }
  // Only the frame of a function that switches stacks can have its base below it, and it uses fp.
  if (base <= frame.sp && (rule.kind != UnwindRule::kFromFp || base == frame.sp)) return false;
  if (!stack.load(base - 8, frame.ip)) return false;
  if (saved_fp != 0 && !stack.load(saved_fp, frame.fp)) return false;
  frame.sp = base;
  return true;
}

// Applies kSignalReturn.
template <class Stack>
bool step_out_of_signal(uintptr_t sp, Registers& registers, Stack& stack) {
  gregset_t saved = {};
  for (int i = 0; i <= REG_RIP; ++i) {
    uintptr_t value = 0;
    if (!stack.load(sp + offsetof(ucontext_t, uc_mcontext) + i * sizeof value, value)) return false;
    saved[i] = static_cast<greg_t>(value);
  }
  registers = Registers::of_context(saved);
  return true;
}

// The rule at a return address in code that has no table.
UnwindRule guess_rule_of_caller(AddressSpace& space, uintptr_t ip);

// The rest asks libunwind, and must not run in two threads at once.

// Loads a private copy of libunwind from `path`, or from where the system keeps it.
bool load_libunwind(const char* path = nullptr);

// The rule at `ip`, which is a return address unless `interrupted`.
UnwindRule derive_rule(AddressSpace& space, const LoadedModule& module, uintptr_t ip, bool interrupted);

// Steps to the caller with all the registers that are known.
bool full_step(AddressSpace& space, const LoadedModule& module, Registers& registers);

// The start of the function that holds `address`, or 0.
uintptr_t function_start(AddressSpace& space, const LoadedModule& module, uintptr_t address);

}  // namespace gyre::cpu
