#pragma once

#include <algorithm>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "platform/cpu/registers.h"

namespace gyre::cpu {

// The table of glibc's _dl_runtime_resolve leaves out the two words that the PLT has pushed. It so has the
// return address this far above the frame's base, where no true rule has it.
constexpr int64_t kBindersLink = 8;

// How to get from a frame to its caller's, packed in one word so that it can be cached without a lock. The
// frame's base (DWARF's CFA) is the caller's stack pointer. Its "origin" is the register that it is found
// from.
struct UnwindRule {
  enum Kind : uint8_t {
    kUnavailable,   // could not be worked out just now; never cached
    kFromSp,        // base = sp + base_offset
    kFromFp,        // base = fp + base_offset
    kGoRecord,      // follow the frame pointer, which Go keeps a word below the stack pointer
    kGoCallToC,     // the frame is on a goroutine's stack, and has base_offset bytes: see leave_go_call_to_c
    kNoTable,       // there is no unwind table, so follow the frame pointer
    kSignalReturn,  // a signal's frame lies at sp
    kComplex,       // needs a full step by the table
    kOutermost,
    kStackBottom,  // a return address planted by makecontext or the like, which no call precedes
  };

  // The rule for a frame with these places, in bytes from the origin, or kComplex if they do not fit.
  static constexpr UnwindRule of(Kind kind, int64_t base, std::optional<int64_t> saved_link,
                                 std::optional<int64_t> saved_fp) {
    if (saved_link == base + kBindersLink) base += kBindersLink + 8;
    UnwindRule rule{.base_offset = static_cast<int32_t>(base), .kind = kind};
    if (saved_link) {
      const bool is_near_origin = *saved_link >= 0 && *saved_link < base - *saved_link;
      rule.link_slot = static_cast<int32_t>(is_near_origin ? *saved_link / 8 + 1 : (*saved_link - base) / 8);
      rule.fp_slot = static_cast<int32_t>((saved_fp.value_or(*saved_link) - *saved_link) / 8);
    }
    const bool fits = rule.base_offset == base &&
                      (!saved_link || (rule.link_slot != 0 && rule.saved_link() == *saved_link)) &&
                      (!saved_fp || (rule.fp_slot != 0 && rule.saved_fp() == *saved_fp));
    return fits ? rule : UnwindRule{.kind = kComplex};
  }

  constexpr int64_t saved_link() const {
    return link_slot > 0 ? (link_slot - 1) * 8 : base_offset + link_slot * 8;
  }
  constexpr int64_t saved_fp() const { return saved_link() + fp_slot * 8; }

  int64_t base_offset : 26 = 0;
  // The word that has the return address. GCC's is near the origin, and is counted up from 1. Clang's is near
  // the base, and is counted down from -1. It is 0 while the address is in the link register.
  int64_t link_slot : 12 = 0;
  int64_t fp_slot : 6 = 0;  // in words from the return address; 0 if the frame leaves fp as it is
  Kind kind : 4 = kUnavailable;
  uint16_t module = 0;  // LoadedModule::id, or 0
};
static_assert(sizeof(UnwindRule) == 8);

// The registers that the common rules need.
struct FrameState {
  static FrameState of(const Registers& all) {
    const uintptr_t link = all.values[Registers::kLink];
    return {all.ip(), all.sp(), all.fp(),
            all.interrupted || link == Registers::kSpIsBound ? link : Registers::kUnknown};
  }
  Registers registers(bool interrupted) const {
    Registers all = Registers::of_frame(ip, sp, fp, interrupted);
    all.values[Registers::kLink] = link;
    return all;
  }

  uintptr_t ip;
  uintptr_t sp;
  uintptr_t fp;
  uintptr_t link = Registers::kUnknown;
};

// Applies kGoRecord or kNoTable.
template <class Stack>
bool follow_frame_pointer(bool is_go, FrameState& frame, Stack& stack) {
  constexpr uintptr_t kLargestGuessedFrame = 1 << 20;
  uintptr_t ip = 0;
  uintptr_t fp = 0;
  if (frame.fp % 8 != 0 || (!is_go && frame.fp - frame.sp > kLargestGuessedFrame) ||
      !stack.load(frame.fp + kReturnAddressOffset, ip) || !stack.load(frame.fp, fp) || fp == frame.fp) {
    return false;
  }
  frame = {code_address(ip), is_go ? fp + 8 : frame.fp + 16, fp,
           is_go ? Registers::kUnknown : Registers::kSpIsBound};
  return true;
}

// While Go calls C, the system stack is topped by the goroutine, which begins with its stack's bounds, and by
// how far below the top of that stack it left off. A call from the system stack has no goroutine, and keeps
// the stack pointer itself.
template <class Stack>
bool leave_go_call_to_c(uintptr_t size, FrameState& frame, Stack& stack) {
  uintptr_t goroutine = 0;
  uintptr_t sp = 0;
  uintptr_t top = 0;
  if (!stack.load(frame.sp, goroutine) || !stack.load(frame.sp + 8, sp) ||
      (goroutine != 0 && !stack.load(goroutine + 8, top)))
    return false;
  if (goroutine != 0) sp = top - sp;
  uintptr_t ip = 0;
  if (!stack.load(sp, ip)) return false;
  frame = {code_address(ip), sp + size, sp + size - 8};
  return true;
}

// Applies a rule from kFromSp to kNoTable. `stack.load(address, value)` checks every read.
template <class Stack>
[[gnu::always_inline]] inline bool step(UnwindRule rule, FrameState& frame, Stack& stack) {
  if (rule.kind > UnwindRule::kFromFp) [[unlikely]] {
    return rule.kind == UnwindRule::kGoCallToC
               ? leave_go_call_to_c(rule.base_offset, frame, stack)
               : follow_frame_pointer(rule.kind == UnwindRule::kGoRecord, frame, stack);
  }
  uintptr_t origin = rule.kind == UnwindRule::kFromSp ? frame.sp : frame.fp;
  // The frame pointer is at the frame's record, and the rule tells how far that is above the stack pointer.
  if (frame.link == Registers::kSpIsBound && rule.kind == UnwindRule::kFromSp && rule.fp_slot != 0)
      [[unlikely]]
    origin = std::max(origin, frame.fp - rule.saved_fp());
  const uintptr_t base = origin + rule.base_offset;
  uintptr_t ip = frame.link;
  if (rule.link_slot == 0) {
    if (ip == Registers::kUnknown || ip == Registers::kSpIsBound) return false;
  } else {
    // Only the frame of a function that switches stacks can have its base below it, and it does not use sp.
    if (base <= frame.sp && (base == frame.sp || rule.kind != UnwindRule::kFromFp)) return false;
    if (!stack.load(origin + rule.saved_link(), ip)) return false;
    if (rule.fp_slot != 0 && !stack.load(origin + rule.saved_fp(), frame.fp)) return false;
  }
  frame = {code_address(ip), base, frame.fp};
  return true;
}

// Where a signal's frame has x0, which the other Registers follow.
constexpr uintptr_t kRegistersInSignalFrame = sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.regs);

// Applies kSignalReturn.
template <class Stack>
bool step_out_of_signal(uintptr_t sp, Registers& registers, Stack& stack) {
  Registers saved{{{}, true}};
  for (int number = 0; number < Registers::kCount; ++number) {
    if (!stack.load(sp + kRegistersInSignalFrame + number * sizeof sp, saved.values[number])) return false;
  }
  registers = saved;
  return true;
}

// Reads the rule off the `caller` that has been computed from symbolic registers: see
// platform/unwind/rule_derivation.h. `space.source_of(value)` is the address that a value was loaded from.
template <class SymbolicSpace>
UnwindRule read_rule(const Registers& caller, const SymbolicSpace& space) {
  constexpr uintptr_t kSp = SymbolicSpace::symbol(Registers::kSp),
                      kFp = SymbolicSpace::symbol(Registers::kFp);
  if (caller.ip() == 0) return {.kind = UnwindRule::kOutermost};
  if (caller.interrupted) return {.kind = UnwindRule::kComplex};
  const auto distance = static_cast<intptr_t>(caller.sp() - kSp);
  const bool is_from_sp = distance == static_cast<int32_t>(distance);
  const uintptr_t origin = is_from_sp ? kSp : kFp;
  // A value that comes from anywhere else gives a place that is too far off to fit.
  const auto place_of = [&](uintptr_t value, int number) -> std::optional<int64_t> {
    if (value == SymbolicSpace::symbol(number)) return std::nullopt;
    return static_cast<int64_t>(space.source_of(value) - origin);
  };
  return UnwindRule::of(is_from_sp ? UnwindRule::kFromSp : UnwindRule::kFromFp,
                        static_cast<int64_t>(caller.sp() - origin), place_of(caller.ip(), Registers::kLink),
                        place_of(caller.fp(), Registers::kFp));
}

}  // namespace gyre::cpu
