#include "platform/cpu/disassembler.h"

#include "platform/cpu/relocations.h"

namespace gyre {

// Each is in its CPU's instruction_set.cpp.
extern const InstructionSet kAarch64Instructions, kX86Instructions;

const InstructionSet& InstructionSet::of(uint16_t machine) {
  if (machine == EM_AARCH64) return kAarch64Instructions;
  return machine == EM_X86_64 ? kX86Instructions : of(cpu::kElfMachine);
}

}  // namespace gyre
