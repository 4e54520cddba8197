#pragma once

#include "platform/cpu/registers.h"
#include "platform/unwind/table_entry.h"

namespace gyre {

// The address at which to look up a frame's rule. A return address may lie just past the end of its
// function, so that is moved back into the call instruction.
inline uintptr_t address_in_function(const cpu::Registers& registers) {
  return registers.ip() - (registers.interrupted ? 0 : 1);
}

// Turns `registers` into the caller's, by the entry of their function. Registers that cannot be restored
// become unknown. Above the outermost frame the instruction pointer is 0. All reads go through `space`.
bool step_by_table(AddressSpace& space, const TableEntry& entry, cpu::Registers& registers);

}  // namespace gyre
