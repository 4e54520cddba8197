#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "platform/cpu/registers.h"

namespace gyre::cpu {

// How to get from a frame to its caller's, packed in one word so that it can be cached without a lock. The
// frame's base (DWARF's CFA) is the caller's stack pointer, and the return address lies just below it.
struct UnwindRule {
  enum Kind : uint8_t {
    kUnavailable,   // could not be worked out just now; never cached
    kFromSp,        // base = sp + base_offset
    kFromFp,        // base = fp + base_offset
    kRealigned,     // base is stored at fp + base_offset, and the caller's fp at fp
    kGoCallToC,     // base is on a goroutine's stack: see find_goroutine_frame
    kNoTable,       // there is no unwind table, so follow the frame pointer
    kSignalReturn,  // a ucontext lies at sp
    kComplex,       // needs a full step by the table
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
  static FrameState of(const Registers& all) { return {all.ip(), all.sp(), all.fp()}; }
  Registers registers(bool interrupted) const { return Registers::of_frame(ip, sp, fp, interrupted); }

  uintptr_t ip;
  uintptr_t sp;
  uintptr_t fp;
};

// Go calls C on the thread's system stack. At `slots` it keeps how far below the top of the goroutine's stack
// it left off, and then the goroutine, which begins with its stack's bounds. A saved frame pointer would not
// do, since Go may move that stack when C calls back. A call from the system stack has no goroutine, and
// keeps the stack pointer itself.
template <class Stack>
bool find_goroutine_frame(uintptr_t slots, Stack& stack, uintptr_t& sp) {
  uintptr_t goroutine = 0;
  uintptr_t top = 0;
  if (!stack.load(slots, sp) || !stack.load(slots + 8, goroutine)) return false;
  if (goroutine == 0) return true;
  if (!stack.load(goroutine + 8, top)) return false;
  sp = top - sp;
  return true;
}

// Applies a rule from kFromSp to kNoTable. `stack.load(address, value)` checks every read.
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
  } else if (rule.kind == UnwindRule::kGoCallToC) {
    if (!find_goroutine_frame(frame.sp + rule.base_offset, stack, base)) return false;
    base += rule.saved_fp_offset != 0 ? 16 : 8;
    if (rule.saved_fp_offset != 0) saved_fp = base - 16;
  } else {
    constexpr uintptr_t kLargestGuessedFrame = 1 << 20;
    if (frame.fp % 8 != 0 || frame.fp - frame.sp > kLargestGuessedFrame) return false;
    base = frame.fp + 16;
    saved_fp = frame.fp;
  }
  // Only the frame of a function that switches stacks can have its base below it, and it does not use sp.
  if (base <= frame.sp &&
      (base == frame.sp || (rule.kind != UnwindRule::kFromFp && rule.kind != UnwindRule::kGoCallToC)))
    return false;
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

// Reads the rule off the `caller` that has been computed from symbolic registers: see
// platform/unwind/rule_derivation.h. `space.source_of(value)` is the address that a value was loaded from.
template <class SymbolicSpace>
UnwindRule read_rule(const Registers& caller, const SymbolicSpace& space) {
  constexpr uintptr_t kSp = SymbolicSpace::symbol(Registers::kSp),
                      kFp = SymbolicSpace::symbol(Registers::kFp);
  const auto offset_from = [](uintptr_t base, uintptr_t value) {
    const auto offset = static_cast<intptr_t>(value - base);
    return offset == static_cast<int32_t>(offset) ? std::optional<int32_t>(offset) : std::nullopt;
  };
  constexpr uintptr_t kContextIp = offsetof(ucontext_t, uc_mcontext) + REG_RIP * sizeof(greg_t);
  const uintptr_t base = caller.sp();
  if (caller.ip() == 0) return {.kind = UnwindRule::kOutermost};
  if (space.source_of(base) != 0 && space.source_of(caller.ip()) == kSp + kContextIp) {
    return {.kind = UnwindRule::kSignalReturn};
  }
  if (space.source_of(caller.ip()) != base - 8) return {.kind = UnwindRule::kComplex};

  const uintptr_t saved_fp = space.source_of(caller.fp());
  if (const auto stored_at = offset_from(kFp, space.source_of(base)); stored_at && saved_fp == kFp) {
    return {.base_offset = *stored_at, .kind = UnwindRule::kRealigned};
  }
  UnwindRule rule{.kind = offset_from(kSp, base) ? UnwindRule::kFromSp : UnwindRule::kFromFp};
  const auto base_offset = offset_from(rule.kind == UnwindRule::kFromSp ? kSp : kFp, base);
  if (!base_offset) return {.kind = UnwindRule::kComplex};
  rule.base_offset = *base_offset;
  if (caller.fp() == kFp) return rule;
  rule.saved_fp_offset = static_cast<int16_t>(offset_from(base, saved_fp).value_or(0) / 8);
  if (base + rule.saved_fp_offset * 8 != saved_fp) return {.kind = UnwindRule::kComplex};
  return rule;
}

}  // namespace gyre::cpu
