#pragma once

#include "platform/cpu/unwind_rule.h"
#include "platform/elf/address_space.h"

namespace gyre {

// Works out the unwind rule at `ip`, which is a return address unless `interrupted`.
//
// libunwind can apply a rule, but has no way to report it. So this has it step a frame whose registers hold
// symbols in place of values, and reads the rule off the result. If the caller's stack pointer comes out as
// the symbol for sp plus 32, the rule is "sp + 32". Only one thread at a time may call this.
cpu::UnwindRule derive_rule(AddressSpace& space, const LoadedModule& module, uintptr_t ip, bool interrupted);

}  // namespace gyre
