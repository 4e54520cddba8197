#pragma once

#include <cstdint>

#include "platform/cpu/unwind_rule.h"
#include "platform/elf/address_space.h"

// The few patterns of machine code that the unwinder looks for where there is no unwind table.
namespace gyre::cpu {

// Whether the bytes before `address` can be a call instruction.
bool follows_call(AddressSpace& space, uintptr_t address);

// The rule at `ip` in code that has no unwind table. `ip` is a return address unless `interrupted`. Apart
// from a few stubs that are known by their instructions, the rule is to follow the frame pointer.
UnwindRule guess_rule(AddressSpace& space, uintptr_t ip, bool interrupted);

// The least distance from the stack pointer to the frame pointer in the body of the function that begins at
// `start`, judged by what its prologue pushes and reserves.
uintptr_t least_frame_size(AddressSpace& space, uintptr_t start);

}  // namespace gyre::cpu
