#pragma once

#include <cstdint>

// What Go's runtime keeps where on this CPU.
namespace gyre::cpu {

// A frame of Go's ends with the caller's frame pointer, unless it is empty. The return address follows.
constexpr uintptr_t go_frame_record(uintptr_t sp, int32_t frame_size) { return sp + frame_size - 8; }

// `runtime.asmcgocall` keeps two words at one of these offsets on the system stack, depending on the release:
// how far below the top of the goroutine's stack it left off, and the goroutine.
constexpr uintptr_t kGoCgoCallSlots[] = {0, 40};

}  // namespace gyre::cpu
