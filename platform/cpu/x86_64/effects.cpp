// What each instruction means for unwinding.
#include "platform/cpu/instruction_cache.h"
#include "platform/cpu/registers.h"
#include "platform/cpu/x86_64/operands.h"

namespace gyre::cpu {
namespace {

constexpr size_t kLongestInstruction = 15;

int8_t whole_register(const cs_x86_op& operand, size_t widths = 1) {
  return operand.type == X86_OP_REG ? dwarf_number(operand.reg, widths) : Effect::kNone;
}

// The register of an operand such as `[rsp + 8]`.
int8_t plain_base(const cs_x86_op& operand) {
  const bool is_plain = operand.type == X86_OP_MEM && operand.mem.index == X86_REG_INVALID &&
                        operand.mem.segment == X86_REG_INVALID;
  return is_plain ? dwarf_number(operand.mem.base) : Effect::kNone;
}

// The length of an instruction with a VEX or EVEX prefix, or 0. Capstone lacks many of them, but their length
// follows from their form.
size_t vector_instruction_size(const uint8_t* code) {
  const size_t prefix = code[0] == 0xc5 ? 2 : code[0] == 0xc4 ? 3 : code[0] == 0x62 ? 4 : 0;
  if (prefix == 0) return 0;
  const int opcode_map = prefix == 2 ? 1 : code[1] & 7;
  const uint8_t opcode = code[prefix];
  const int mode = code[prefix + 1] >> 6;
  const bool has_sib = mode != 3 && (code[prefix + 1] & 7) == 4;
  const bool is_absolute = mode == 0 && (code[prefix + (has_sib ? 2 : 1)] & 7) == 5;
  const bool has_immediate =
      opcode_map == 3 ||
      (opcode_map == 1 && (opcode >> 2 == 0x70 >> 2 || opcode == 0xc2 || (opcode >= 0xc4 && opcode <= 0xc6)));
  return prefix + 2 + int{has_sib} + int{mode == 1} + (mode == 2 || is_absolute ? 4 : 0) + int{has_immediate};
}

std::optional<Effect> transfer(Effect::Kind kind, int8_t target, int8_t source, int64_t number) {
  if (target == Effect::kNone || source == Effect::kNone) return std::nullopt;
  return Effect{.kind = kind, .target = target, .source = source, .number = static_cast<int32_t>(number)};
}

// For the instructions with two operands whose result can be followed.
std::optional<Effect> data_effect(unsigned id, const cs_x86_op& to, const cs_x86_op& from) {
  const int8_t target = whole_register(to);
  const int8_t cleared = whole_register(to, 2);  // a write to the lower half clears the upper
  const bool is_constant = from.type == X86_OP_IMM;
  switch (id) {
    case X86_INS_MOV:
      if (to.type == X86_OP_MEM)
        return transfer(Effect::kStore, plain_base(to), whole_register(from), to.mem.disp);
      if (from.type == X86_OP_MEM) return transfer(Effect::kLoad, target, plain_base(from), from.mem.disp);
      if (is_constant && from.imm == 0) return transfer(Effect::kClear, cleared, cleared, 0);
      return transfer(Effect::kMove, target, whole_register(from), 0);
    case X86_INS_LEA:
      return transfer(Effect::kMove, target, plain_base(from), from.mem.disp);
    case X86_INS_ADD:
      return is_constant ? transfer(Effect::kMove, target, target, from.imm) : std::nullopt;
    case X86_INS_SUB:
      return is_constant ? transfer(Effect::kMove, target, target, -from.imm) : std::nullopt;
    case X86_INS_XOR:
      return cleared == whole_register(from, 2) ? transfer(Effect::kClear, cleared, cleared, 0)
                                                : std::nullopt;
    default:
      return std::nullopt;
  }
}

Effect effect_of(const Decoder& decoder, const cs_insn& instruction) {
  const auto operands = operands_of(instruction);
  switch (instruction.id) {
    case X86_INS_NOP:
      return {Effect::kPadding};
    case X86_INS_ENDBR64:
      return {Effect::kLandingPad};
    case X86_INS_PUSH:
      return {.kind = Effect::kPush, .source = whole_register(operands[0])};
    case X86_INS_PUSHFQ:
      return {Effect::kPush};
    case X86_INS_POP:
      return {.kind = Effect::kPop, .target = whole_register(operands[0])};
    case X86_INS_POPFQ:
      return {Effect::kPop};
    case X86_INS_LEAVE:
      return {Effect::kLeave};
    case X86_INS_CALL:
      return {Effect::kCall};
    case X86_INS_RET:
      return {Effect::kReturn};
    case X86_INS_HLT:
    case X86_INS_INT3:
    case X86_INS_UD2:
      return {Effect::kStop};
    default:
      break;
  }
  if (operands.size() == 1 && (decoder.is_in(CS_GRP_JUMP) || decoder.is_in(CS_GRP_BRANCH_RELATIVE))) {
    if (fixed_address(instruction, operands[0])) return {Effect::kReturn};
    if (operands[0].type != X86_OP_IMM) return {Effect::kIndirectJump};
    return {.kind = instruction.id == X86_INS_JMP ? Effect::kJump : Effect::kBranch,
            .number = static_cast<int32_t>(operands[0].imm - (instruction.address + instruction.size))};
  }
  if (operands.size() == 2) {
    if (const auto effect = data_effect(instruction.id, operands[0], operands[1])) return *effect;
  }
  Effect effect;
  for (const uint16_t part : decoder.registers_written()) {
    if (const int8_t number = dwarf_number(part, 5); number != Effect::kNone)
      effect.overwritten |= 1 << number;
  }
  return effect;
}

}  // namespace

Effect decode_effect(AddressSpace& code, uint64_t address) {
  uint8_t bytes[kLongestInstruction];
  if (!code.read(address, bytes)) return {Effect::kStop};
  // Capstone gets the length of some EVEX instructions wrong, so it is not even asked about those.
  if (bytes[0] != 0x62) {
    thread_local Decoder decoder(kX86Dialect, {}, 0);
    decoder.restart({reinterpret_cast<const char*>(bytes), sizeof bytes}, address);
    if (const cs_insn* instruction = decoder.next(); instruction && instruction->id != X86_INS_INVALID) {
      Effect effect = effect_of(decoder, *instruction);
      effect.size = instruction->size;
      return effect;
    }
  }
  const size_t size = vector_instruction_size(bytes);
  return size == 0 ? Effect{Effect::kStop} : Effect{.size = static_cast<uint8_t>(size)};
}

}  // namespace gyre::cpu
