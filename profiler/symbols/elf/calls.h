#pragma once

#include "platform/cpu/disassembler.h"
#include "profiler/symbols/elf/elf_file.h"

// Where a file's calls lead. Addresses are the file's own.
namespace gyre::symbols {

// Empty unless a call of a fixed address precedes `return_address`.
inline std::optional<uint64_t> callee_before(const ElfFile& elf, uint64_t return_address) {
  const InstructionSet& instructions = InstructionSet::of(elf.machine());
  const uint64_t call = return_address - instructions.direct_call_size;
  return instructions.direct_call_target(elf.read_address(call, instructions.direct_call_size).view(), call);
}

// The address of the pointer through which the PLT stub at `address` jumps.
inline std::optional<uint64_t> slot_of_stub(const ElfFile& elf, uint64_t address) {
  const InstructionSet& instructions = InstructionSet::of(elf.machine());
  const uint64_t start = address - instructions.bytes_before_stub;
  return instructions.jump_slot(elf.read_address(start, instructions.stub_bytes).view(), start);
}

}  // namespace gyre::symbols
