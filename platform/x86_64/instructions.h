#pragma once

#include <cstdint>

#include "platform/signal_safe/address_space.h"

// The few patterns of machine code that the unwinder looks for where the tables are silent.
namespace gyre::cpu {

// Whether the bytes before `address` can be a call instruction.
bool follows_call(AddressSpace& space, uintptr_t address);

// Whether the return address is on top of the stack at `ip`: in a PLT stub, at a `ret`, at the start of
// _init, or after the system call in clone, for which glibc has no table.
bool is_frameless(AddressSpace& space, uintptr_t ip);

// If all that is left to do at the return address `ip` is to pop a frame and return, the frame's size, and
// otherwise 0. The stubs by which Python names its functions for profilers are like that.
int32_t size_of_frame_left_at(AddressSpace& space, uintptr_t ip);

// The least distance from the stack pointer to the frame pointer in the body of the function that
// begins at `start`, by what its prologue pushes and reserves.
uintptr_t least_frame_size(AddressSpace& space, uintptr_t start);

}  // namespace gyre::cpu
