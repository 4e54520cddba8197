#pragma once

#include <optional>
#include <span>

#include "platform/cpu/decoder.h"

namespace gyre {

constexpr Decoder::Dialect kX86Dialect = {CS_ARCH_X86, CS_MODE_64};

inline std::span<const cs_x86_op> operands_of(const cs_insn& instruction) {
  return {instruction.detail->x86.operands, instruction.detail->x86.op_count};
}

// The address that an operand such as `[rip + 0x10]` reads.
inline std::optional<uint64_t> fixed_address(const cs_insn& instruction, const cs_x86_op& operand) {
  if (operand.type != X86_OP_MEM || operand.mem.base != X86_REG_RIP) return std::nullopt;
  return instruction.address + instruction.size + operand.mem.disp;
}

}  // namespace gyre
