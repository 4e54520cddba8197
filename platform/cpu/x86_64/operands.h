#pragma once

#include <algorithm>
#include <optional>
#include <span>

#include "platform/cpu/decoder.h"
#include "platform/cpu/effect.h"

namespace gyre {

constexpr Decoder::Dialect kX86Dialect = {CS_ARCH_X86, CS_MODE_64};

// By DWARF number, and then from the widest part to the narrowest.
constexpr x86_reg kRegisterParts[16][5] = {{X86_REG_RAX, X86_REG_EAX, X86_REG_AX, X86_REG_AL, X86_REG_AH},
                                           {X86_REG_RDX, X86_REG_EDX, X86_REG_DX, X86_REG_DL, X86_REG_DH},
                                           {X86_REG_RCX, X86_REG_ECX, X86_REG_CX, X86_REG_CL, X86_REG_CH},
                                           {X86_REG_RBX, X86_REG_EBX, X86_REG_BX, X86_REG_BL, X86_REG_BH},
                                           {X86_REG_RSI, X86_REG_ESI, X86_REG_SI, X86_REG_SIL},
                                           {X86_REG_RDI, X86_REG_EDI, X86_REG_DI, X86_REG_DIL},
                                           {X86_REG_RBP, X86_REG_EBP, X86_REG_BP, X86_REG_BPL},
                                           {X86_REG_RSP, X86_REG_ESP, X86_REG_SP, X86_REG_SPL},
                                           {X86_REG_R8, X86_REG_R8D, X86_REG_R8W, X86_REG_R8B},
                                           {X86_REG_R9, X86_REG_R9D, X86_REG_R9W, X86_REG_R9B},
                                           {X86_REG_R10, X86_REG_R10D, X86_REG_R10W, X86_REG_R10B},
                                           {X86_REG_R11, X86_REG_R11D, X86_REG_R11W, X86_REG_R11B},
                                           {X86_REG_R12, X86_REG_R12D, X86_REG_R12W, X86_REG_R12B},
                                           {X86_REG_R13, X86_REG_R13D, X86_REG_R13W, X86_REG_R13B},
                                           {X86_REG_R14, X86_REG_R14D, X86_REG_R14W, X86_REG_R14B},
                                           {X86_REG_R15, X86_REG_R15D, X86_REG_R15W, X86_REG_R15B}};

// The number of the register that has `part` among its `widths` widest parts.
inline int8_t dwarf_number(unsigned part, size_t widths = 1) {
  for (int8_t number = 0; number < 16 && part != X86_REG_INVALID; ++number) {
    if (std::ranges::count(std::span(kRegisterParts[number], widths), part) > 0) return number;
  }
  return cpu::Effect::kNone;
}

inline std::span<const cs_x86_op> operands_of(const cs_insn& instruction) {
  return {instruction.detail->x86.operands, instruction.detail->x86.op_count};
}

// The address that an operand such as `[rip + 0x10]` reads.
inline std::optional<uint64_t> fixed_address(const cs_insn& instruction, const cs_x86_op& operand) {
  if (operand.type != X86_OP_MEM || operand.mem.base != X86_REG_RIP) return std::nullopt;
  return instruction.address + instruction.size + operand.mem.disp;
}

}  // namespace gyre
