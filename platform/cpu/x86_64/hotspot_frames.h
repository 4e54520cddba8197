#pragma once

#include <cstdint>
#include <cstring>
#include <optional>

// How HotSpot lays out its frames on this CPU. Every frame ends with its caller's frame pointer and the
// return address. Only the interpreter and some stubs make the frame pointer point there.
namespace gyre::cpu::hotspot {

constexpr uintptr_t kFrameRecordSize = 16;

// In an interpreter's frame, from the frame pointer.
constexpr intptr_t kCallersSpAt = -8;
constexpr intptr_t kMethodAt = -24;
constexpr intptr_t kBytecodeAt = -64;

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

// `offset` is that of the instruction in its method, and `complete_at` that of the end of the prologue.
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

}  // namespace gyre::cpu::hotspot
