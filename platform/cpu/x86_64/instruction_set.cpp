// Built for every CPU: see disassembler.h.
#include <elf.h>

#include <cstring>

#include "platform/cpu/x86_64/operands.h"

namespace gyre {
namespace {

constexpr uint64_t kDirectCallSize = 5;

std::vector<Instruction> disassemble(std::string_view code, uint64_t address) {
  return Decoder(kX86Dialect, code, address).list();
}

std::vector<Branch> find_branches(std::string_view code, uint64_t address) {
  std::vector<Branch> branches;
  Decoder decoder(kX86Dialect, code, address);
  while (const cs_insn* instruction = decoder.next()) {
    const unsigned id = instruction->id;
    if (id == X86_INS_INVALID) continue;
    const bool ends = id == X86_INS_JMP || id == X86_INS_RET || id == X86_INS_UD2 || id == X86_INS_HLT ||
                      id == X86_INS_INT3;
    if (!ends && id != X86_INS_CALL && !decoder.is_in(CS_GRP_JUMP)) continue;
    const auto operands = operands_of(*instruction);
    const bool is_direct = id != X86_INS_RET && !operands.empty() && operands[0].type == X86_OP_IMM;
    branches.push_back({.end = instruction->address + instruction->size,
                        .target = is_direct ? static_cast<uint64_t>(operands[0].imm) : 0,
                        .is_call = id == X86_INS_CALL,
                        .goes_on = !ends});
  }
  return branches;
}

std::optional<uint64_t> direct_call_target(std::string_view code, uint64_t address) {
  int32_t distance = 0;
  if (code.size() != kDirectCallSize || code[0] != '\xe8') return std::nullopt;
  std::memcpy(&distance, &code[1], sizeof distance);
  return address + kDirectCallSize + distance;
}

std::optional<uint64_t> jump_slot(std::string_view code, uint64_t address) {
  Decoder decoder(kX86Dialect, code, address);
  while (const cs_insn* instruction = decoder.next()) {
    if (instruction->id == X86_INS_JMP) return fixed_address(*instruction, operands_of(*instruction)[0]);
  }
  return std::nullopt;
}

bool fills_jump_slot(uint32_t relocation_type) {
  return relocation_type == R_X86_64_JUMP_SLOT || relocation_type == R_X86_64_GLOB_DAT ||
         relocation_type == R_X86_64_IRELATIVE;
}

}  // namespace

extern constexpr InstructionSet kX86Instructions = {.name = "x86_64",
                                                    .disassemble = disassemble,
                                                    .find_branches = find_branches,
                                                    .direct_call_size = kDirectCallSize,
                                                    .direct_call_target = direct_call_target,
                                                    .jump_slot = jump_slot,
                                                    .bytes_before_stub = 0,
                                                    .stub_bytes = 16,
                                                    .fills_jump_slot = fills_jump_slot};

}  // namespace gyre
