#pragma once

#include <cstdint>
#include <cstring>
#include <optional>

#include "platform/cpu/hotspot_exit.h"
#include "platform/cpu/unwind_rule.h"

// How HotSpot lays out its frames on this CPU.
namespace gyre::cpu::hotspot {

// In an interpreter's frame, from the frame pointer.
constexpr intptr_t kCallersSpAt = -8;
constexpr intptr_t kMethodAt = -24;
constexpr intptr_t kBytecodeAt = -64;
// Whether an interpreter's frame keeps its stack pointer below all the room that it may ever need. That room
// is not cleared, and a callee's frame may begin inside it.
constexpr bool kReservesOperandStack = false;

// The way out of code that has pushed nothing.
constexpr Exit kBareExit = {8, false};
constexpr uintptr_t link_in(const FrameState& /*frame*/) { return 0; }
// What a frame has put below itself for the call that returns to the code that `view()` gives.
constexpr uintptr_t pushed_for_call(auto /*view*/) { return 0; }

// The bytes before and at an address that the functions below look at.
constexpr size_t kCodeBefore = 32;
constexpr size_t kCodeAfter = 4;

inline bool follows_call(const char* code) {
  const auto at = [&](int offset) { return static_cast<uint8_t>(code[offset]); };
  return at(-5) == 0xe8 ||
         (at(-2) == 0xff && at(-1) >> 3 == 0x1a);  // a direct call, or one through a register
}

// How much of a compiled frame lies below the return address, at an instruction where the thread was
// interrupted.
enum class Extent { kNothing, kFramePointer, kUnlinked, kWhole };

inline Extent extent_at(const char* code, intptr_t offset, intptr_t complete_at) {
  const auto has = [&](intptr_t at, const char* bytes) {
    return std::memcmp(code + at, bytes, std::strlen(bytes)) == 0;
  };
  if (offset < complete_at) {
    for (intptr_t back = 4; back <= offset && back <= static_cast<intptr_t>(kCodeBefore); ++back) {
      if (has(-back, "\x48\x83\xec") || has(-back, "\x48\x81\xec")) return Extent::kUnlinked;  // sub rsp
    }
    return has(-1, "\x55") ? Extent::kFramePointer : Extent::kNothing;  // push rbp
  }
  // The epilogue is: add rsp; pop rbp; cmp rsp, [r15 + poll]; ja; ret.
  if (has(0, "\x5d")) return Extent::kFramePointer;
  const auto is_poll = [&](intptr_t at) { return has(at, "\x49\x3b\xa7") || has(at, "\x49\x3b\x67"); };
  const bool is_after_pop =
      has(0, "\xc3") || is_poll(0) || (has(0, "\x0f\x87") && (is_poll(-7) || is_poll(-4)));
  return is_after_pop ? Extent::kNothing : Extent::kWhole;
}

inline Exit exit_at(const Interruption& place, const FrameState& frame) {
  const Extent extent = extent_at(place.code, place.offset, place.complete_at);
  if (extent == Extent::kNothing) return kBareExit;
  if (extent == Extent::kFramePointer) return {kFrameRecordSize, true};
  // With -XX:+PreserveFramePointer, the prologue has pointed the frame pointer at the saved one.
  return {place.frame_size, extent == Extent::kWhole || frame.fp - frame.sp < place.frame_size};
}

}  // namespace gyre::cpu::hotspot
