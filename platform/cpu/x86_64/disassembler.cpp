#include "platform/cpu/disassembler.h"

#include <elf.h>

#include <cstring>

#include "platform/cpu/decoder.h"

namespace gyre {

std::vector<Instruction> disassemble(std::string_view code, uint64_t address) {
  std::vector<Instruction> listing;
  Decoder decoder(code, address);
  while (const cs_insn* instruction = decoder.next()) {
    const char* space = instruction->op_str[0] == '\0' ? "" : " ";
    listing.push_back(
        {instruction->address, fmt::format("{}{}{}", instruction->mnemonic, space, instruction->op_str)});
  }
  return listing;
}

std::optional<uint64_t> direct_call_target(std::string_view code, uint64_t address) {
  int32_t distance = 0;
  if (code.size() != kDirectCallSize || code[0] != '\xe8') return std::nullopt;
  std::memcpy(&distance, &code[1], sizeof distance);
  return address + kDirectCallSize + distance;
}

std::optional<uint64_t> jump_slot(std::string_view code, uint64_t address) {
  Decoder decoder(code, address);
  while (const cs_insn* instruction = decoder.next()) {
    if (instruction->id == X86_INS_JMP) return fixed_address(*instruction, operands_of(*instruction)[0]);
  }
  return std::nullopt;
}

bool fills_jump_slot(uint32_t relocation_type) {
  return relocation_type == R_X86_64_JUMP_SLOT || relocation_type == R_X86_64_GLOB_DAT ||
         relocation_type == R_X86_64_IRELATIVE;
}

}  // namespace gyre
