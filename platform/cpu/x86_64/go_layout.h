#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "platform/cpu/unwind_rule.h"

// What Go keeps where in its frames on this CPU. Their sizes are without the return address.
namespace gyre::cpu {

// A frame that is not empty ends with the caller's frame pointer. The return address follows.
constexpr uintptr_t go_frame_record(uintptr_t sp, int32_t size) { return sp + size - 8; }

// The caller's stack pointer, from a frame's size, or from its record and the frame pointer saved there.
constexpr uintptr_t go_callers_sp(uintptr_t sp, int32_t size) { return sp + size + 8; }
constexpr uintptr_t go_sp_above_record(uintptr_t record, int32_t /*size*/, uintptr_t /*saved_fp*/) {
  return record + 16;
}

// A function whose frame is not as the table says. There is none on this CPU.
constexpr std::string_view kGoForeignFunction;

template <class Stack>
bool load_go_return_address(const Registers& frame, int32_t size, Stack& stack, uintptr_t& ip) {
  return stack.load(frame.sp() + size, ip);
}

// Turns `frame` into its caller, or leaves it and returns false. `is_injected` says that a signal handler has
// faked the call.
template <class Stack>
bool leave_go_frame(Registers& frame, int32_t size, bool has_record, bool is_injected, Stack& stack) {
  uintptr_t ip = 0;
  uintptr_t fp = frame.fp();
  if (!load_go_return_address(frame, size, stack, ip) ||
      (has_record && !stack.load(go_frame_record(frame.sp(), size), fp)))
    return false;
  frame = Registers::of_frame(ip, go_callers_sp(frame.sp(), size), fp, is_injected);
  return true;
}

// In a prologue or an epilogue, a frame may have its size and no record.
inline UnwindRule go_rule_by_size(int32_t size, bool has_record) {
  return {.base_offset = size + 8,
          .saved_fp_offset = static_cast<int16_t>(has_record ? -2 : 0),
          .kind = UnwindRule::kFromSp};
}

constexpr UnwindRule go_rule_by_frame_pointer(int32_t /*size*/) {
  return {.base_offset = 16, .saved_fp_offset = -2, .kind = UnwindRule::kFromFp};
}

// The rule for `runtime.asmcgocall` while it calls C. Its `code` tells where it keeps the way back.
inline std::optional<UnwindRule> go_rule_of_c_call(std::string_view code, int32_t size) {
  const bool is_at_0 = code.find("\x48\x89\x3c\x24") != std::string_view::npos;       // mov [rsp], rdi
  const bool is_at_40 = code.find("\x48\x89\x7c\x24\x28") != std::string_view::npos;  // mov [rsp + 40], rdi
  if (is_at_0 == is_at_40 || (size != 0 && size != 8)) return std::nullopt;
  UnwindRule rule = go_rule_by_size(size, size != 0);
  rule.kind = UnwindRule::kGoCallToC;
  rule.base_offset = is_at_40 ? 40 : 0;
  return rule;
}

}  // namespace gyre::cpu
