#pragma once

#include "platform/cpu/unwind_rule.h"
#include "platform/elf/address_space.h"

namespace gyre {

// Works out the unwind rule at `ip`, which is a return address unless `interrupted`.
//
// The table can say the same thing in many ways, with expressions too. So this steps a frame whose registers
// hold symbols in place of values, and reads the rule off the result. If the caller's stack pointer comes out
// as the symbol for sp plus 32, the rule is "sp + 32".
cpu::UnwindRule derive_rule(AddressSpace& space, const LoadedModule& module, uintptr_t ip, bool interrupted);

}  // namespace gyre
