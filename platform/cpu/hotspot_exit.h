#pragma once

#include <cstdint>

namespace gyre::cpu::hotspot {

// Every frame of HotSpot's ends with its caller's frame pointer and the return address. Only the interpreter
// and some stubs make the frame pointer point there.
constexpr uintptr_t kFrameRecordSize = 16;

// A place in a compiled method or a stub at which a thread was interrupted.
struct Interruption {
  const char* code;      // the instruction, with kCodeBefore and kCodeAfter bytes around it
  intptr_t offset;       // of the instruction in its method
  intptr_t complete_at;  // the offset of the end of the prologue
  uintptr_t frame_size;  // once that has run
};

// The way from there to the caller.
struct Exit {
  uintptr_t size;  // from the stack pointer to the caller's
  bool restores_fp;
  bool is_by_link = false;  // the return address is in its register, and not in the frame
};

}  // namespace gyre::cpu::hotspot
