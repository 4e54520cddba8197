#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "platform/cpu/unwind_rule.h"

// What Go keeps where in its frames on this CPU. A frame that is not empty begins with its return address,
// and has the caller's frame pointer just below that, outside the frame.
namespace gyre::cpu {

constexpr uintptr_t go_frame_record(uintptr_t sp, int32_t /*size*/) { return sp - 8; }

// The caller's stack pointer, from a frame's size, or from its record and the frame pointer saved there.
// That pointer is needed only for a `size` of 0, which stands for one that is not known.
constexpr uintptr_t go_callers_sp(uintptr_t sp, int32_t size) { return sp + size; }
constexpr uintptr_t go_sp_above_record(uintptr_t record, int32_t size, uintptr_t saved_fp) {
  return (size > 0 ? record + size : saved_fp) + 8;
}

// A function that has no frame yet keeps its return address here while it calls `morestack`.
constexpr int kGoLinkForMorestack = 3;

// The function by which C calls Go lays out its frame as C does.
constexpr std::string_view kGoForeignFunction = "crosscall2";

template <class Stack>
bool load_go_return_address(const Registers& frame, int32_t size, Stack& stack, uintptr_t& ip) {
  if (size != 0) return stack.load(frame.sp(), ip);
  ip = frame.values[frame.interrupted ? Registers::kLink : kGoLinkForMorestack];
  return ip != Registers::kUnknown;
}

// Turns `frame` into its caller, or leaves it and returns false. `is_injected` says that a signal handler has
// faked the call. It has then pushed the link register, in a slot of 16 bytes.
template <class Stack>
bool leave_go_frame(Registers& frame, int32_t size, bool has_record, bool is_injected, Stack& stack) {
  const uintptr_t sp = go_callers_sp(frame.sp(), size);
  uintptr_t ip = 0;
  uintptr_t link = Registers::kUnknown;
  if (!load_go_return_address(frame, size, stack, ip) || (is_injected && !stack.load(sp, link))) return false;
  // A copy of the stack lacks the innermost record.
  uintptr_t fp = frame.fp();
  if (has_record && !stack.load(go_frame_record(frame.sp(), size), fp)) fp = go_frame_record(sp, 0);
  const uintptr_t kept =
      size == 0 && frame.interrupted ? frame.values[kGoLinkForMorestack] : Registers::kUnknown;
  frame = is_injected ? FrameState{ip, sp + 16, Registers::kUnknown, link}.registers(true)
                      : Registers::of_frame(code_address(ip), sp, fp, false);
  frame.values[kGoLinkForMorestack] = kept;
  return true;
}

// In a prologue or an epilogue, a frame may have its size and no record.
inline UnwindRule go_rule_by_size(int32_t size, bool has_record) {
  return UnwindRule::of(UnwindRule::kFromSp, size, size != 0 ? std::optional<int64_t>(0) : std::nullopt,
                        has_record ? std::optional<int64_t>(-8) : std::nullopt);
}

constexpr UnwindRule go_rule_by_frame_pointer(int32_t size) {
  return size > 0 ? UnwindRule::of(UnwindRule::kFromFp, size + 8, 8, 0)
                  : UnwindRule{.kind = UnwindRule::kGoRecord};
}

// The rule for `runtime.asmcgocall` while it calls C.
inline std::optional<UnwindRule> go_rule_of_c_call(std::string_view /*code*/, int32_t size) {
  return size > 0 ? std::optional(UnwindRule{.base_offset = size, .kind = UnwindRule::kGoCallToC})
                  : std::nullopt;
}

}  // namespace gyre::cpu
