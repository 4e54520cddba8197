#include "platform/x86_64/disassembler.h"

#include <capstone/capstone.h>
#include <elf.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <span>

#include "platform/error.h"

namespace gyre {
namespace {

class Decoder {
 public:
  Decoder(std::string_view code, uint64_t address)
      : next_(reinterpret_cast<const uint8_t*>(code.data())), left_(code.size()), address_(address) {
    if (cs_open(CS_ARCH_X86, CS_MODE_64, &handle_) != CS_ERR_OK) fail("cannot start the disassembler");
    cs_option(handle_, CS_OPT_DETAIL, CS_OPT_ON);
    cs_option(handle_, CS_OPT_SKIPDATA, CS_OPT_ON);
    instruction_ = cs_malloc(handle_);
  }
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder() {
    cs_free(instruction_, 1);
    cs_close(&handle_);
  }

  // Null at the end. Data has the id X86_INS_INVALID.
  const cs_insn* next() {
    return cs_disasm_iter(handle_, &next_, &left_, &address_, instruction_) ? instruction_ : nullptr;
  }
  bool is_in(cs_group_type group) const { return cs_insn_group(handle_, instruction_, group); }

  std::vector<uint16_t> registers_written() const {
    cs_regs read;
    cs_regs written;
    uint8_t read_count = 0;
    uint8_t written_count = 0;
    cs_regs_access(handle_, instruction_, read, &read_count, written, &written_count);
    return {written, written + written_count};
  }

 private:
  static inline std::mutex mutex_;  // Capstone sorts some of its tables on first use
  std::lock_guard<std::mutex> lock_{mutex_};
  csh handle_ = 0;
  cs_insn* instruction_ = nullptr;
  const uint8_t* next_;
  size_t left_;
  uint64_t address_;
};

std::span<const cs_x86_op> operands_of(const cs_insn& instruction) {
  return {instruction.detail->x86.operands, instruction.detail->x86.op_count};
}

// Each general register under all its names, with those that calls preserve at the end.
constexpr x86_reg kRegisters[][5] = {{X86_REG_RAX, X86_REG_EAX, X86_REG_AX, X86_REG_AL, X86_REG_AH},
                                     {X86_REG_RCX, X86_REG_ECX, X86_REG_CX, X86_REG_CL, X86_REG_CH},
                                     {X86_REG_R11, X86_REG_R11D, X86_REG_R11W, X86_REG_R11B},
                                     {X86_REG_RDX, X86_REG_EDX, X86_REG_DX, X86_REG_DL, X86_REG_DH},
                                     {X86_REG_RSI, X86_REG_ESI, X86_REG_SI, X86_REG_SIL},
                                     {X86_REG_RDI, X86_REG_EDI, X86_REG_DI, X86_REG_DIL},
                                     {X86_REG_R8, X86_REG_R8D, X86_REG_R8W, X86_REG_R8B},
                                     {X86_REG_R9, X86_REG_R9D, X86_REG_R9W, X86_REG_R9B},
                                     {X86_REG_R10, X86_REG_R10D, X86_REG_R10W, X86_REG_R10B},
                                     {X86_REG_RBX, X86_REG_EBX, X86_REG_BX, X86_REG_BL, X86_REG_BH},
                                     {X86_REG_RBP, X86_REG_EBP, X86_REG_BP, X86_REG_BPL},
                                     {X86_REG_R12, X86_REG_R12D, X86_REG_R12W, X86_REG_R12B},
                                     {X86_REG_R13, X86_REG_R13D, X86_REG_R13W, X86_REG_R13B},
                                     {X86_REG_R14, X86_REG_R14D, X86_REG_R14W, X86_REG_R14B},
                                     {X86_REG_R15, X86_REG_R15D, X86_REG_R15W, X86_REG_R15B}};
constexpr int kRegisterCount = std::size(kRegisters);
constexpr int kRax = 0;
constexpr int kOther = kRegisterCount;  // stands for every register that is not followed
constexpr uint32_t kChangedBySystemCall = 0b111;
constexpr uint32_t kChangedByCall = 0b1'1111'1111;
constexpr uint32_t kChangedByCompareExchange = 0b1001;

int index_of(unsigned name) {
  const auto* found = std::ranges::find_if(
      kRegisters, [&](const auto& names) { return std::ranges::count(names, name) > 0; });
  return name == X86_REG_INVALID ? kOther : static_cast<int>(found - kRegisters);
}

// The small constant that each register is known to hold.
using Constants = std::array<std::optional<int32_t>, kRegisterCount + 1>;

// What one instruction does to the constants and to the flow of control.
struct Step {
  uint64_t address = 0;
  uint32_t changed = 0;  // a bit for each register
  int target = kOther;   // the register that gets `constant`, or else the value of `source`
  int source = kOther;
  std::optional<int32_t> constant;
  std::optional<uint64_t> jump;
  bool falls_through = true;
  bool jumps_anywhere = false;
  bool is_padding = false;
  bool is_system_call = false;

  Constants after(Constants constants) const {
    const auto value = constant ? constant : constants[source];
    for (int i = 0; i < kRegisterCount; ++i) {
      if ((changed >> i & 1) != 0) constants[i].reset();
    }
    if (target != kOther) constants[target] = value;
    return constants;
  }
};

void note_assignment(const cs_insn& instruction, Step& step) {
  const auto operands = operands_of(instruction);
  if (operands.size() != 2 || operands[0].type != X86_OP_REG || operands[0].size < 4) return;
  const cs_x86_op& from = operands[1];
  if (instruction.id == X86_INS_XOR && from.type == X86_OP_REG && from.reg == operands[0].reg) {
    step.constant = 0;
  } else if (instruction.id == X86_INS_MOV && from.type == X86_OP_IMM && from.imm >= 0 &&
             from.imm <= INT32_MAX) {
    step.constant = from.imm;
  } else if (instruction.id == X86_INS_MOV && from.type == X86_OP_REG) {
    step.source = index_of(from.reg);
  } else {
    return;
  }
  step.target = index_of(operands[0].reg);
}

Step step_of(const Decoder& decoder, const cs_insn& instruction) {
  Step step;
  step.address = instruction.address;
  const auto operands = operands_of(instruction);
  const unsigned id = instruction.id;
  // Capstone's lists of what is written have gaps, so a first operand counts as written anyway.
  for (const uint16_t name : decoder.registers_written()) step.changed |= 1U << index_of(name);
  if (!operands.empty() && operands[0].type == X86_OP_REG && id != X86_INS_CMP && id != X86_INS_TEST &&
      id != X86_INS_PUSH) {
    step.changed |= 1U << index_of(operands[0].reg);
  }
  if (id == X86_INS_CMPXCHG || id == X86_INS_CMPXCHG8B || id == X86_INS_CMPXCHG16B)
    step.changed |= kChangedByCompareExchange;
  step.is_system_call = id == X86_INS_SYSCALL;
  if (step.is_system_call) step.changed |= kChangedBySystemCall;
  if (decoder.is_in(CS_GRP_CALL)) step.changed |= kChangedByCall;
  note_assignment(instruction, step);
  if ((decoder.is_in(CS_GRP_JUMP) || decoder.is_in(CS_GRP_BRANCH_RELATIVE)) && !operands.empty()) {
    if (operands[0].type == X86_OP_IMM && id != X86_INS_CALL) step.jump = operands[0].imm;
    step.jumps_anywhere = operands[0].type == X86_OP_REG ||
                          (operands[0].type == X86_OP_MEM && operands[0].mem.base != X86_REG_RIP);
  }
  step.falls_through = id != X86_INS_JMP && id != X86_INS_RET && id != X86_INS_UD2 && id != X86_INS_HLT;
  step.is_padding = id == X86_INS_NOP || id == X86_INS_INT3;
  return step;
}

// Carries constants along every jump of a function until nothing changes.
class ConstantFlow {
 public:
  explicit ConstantFlow(const std::vector<Step>& steps) : steps_(steps), before_(steps.size()) {
    const bool has_switch = std::ranges::any_of(steps, &Step::jumps_anywhere);
    for (const Step& step : steps) {
      if (has_switch && step.jump) reach(index_at(*step.jump), {});  // any label may be a case
    }
    // The entry, and whatever else is entered from outside: a case, or a landing pad.
    for (size_t i = 0; i < steps.size(); ++i) {
      if (i == 0 || (!before_[i] && !steps[i].is_padding)) reach(i, {});
      settle();
    }
  }

  std::optional<int32_t> before(size_t step, int name) const {
    return before_[step].value_or(Constants())[name];
  }

 private:
  // A jump over a `lock` prefix lands inside an instruction.
  size_t index_at(uint64_t address) const {
    const auto after = std::ranges::upper_bound(steps_, address, {}, &Step::address);
    return after == steps_.begin() || address > steps_.back().address ? steps_.size()
                                                                      : after - steps_.begin() - 1;
  }

  void reach(size_t index, Constants constants) {
    if (index >= steps_.size()) return;
    std::optional<Constants>& known = before_[index];
    for (int i = 0; known && i < kRegisterCount; ++i) {
      if ((*known)[i] != constants[i]) constants[i].reset();
    }
    if (known == constants) return;
    known = constants;
    pending_.push_back(index);
  }

  void settle() {
    while (!pending_.empty()) {
      const size_t index = pending_.back();
      pending_.pop_back();
      const Step& step = steps_[index];
      const Constants constants = step.after(before_[index].value_or(Constants()));
      if (step.jump) reach(index_at(*step.jump), constants);
      if (step.falls_through) reach(index + 1, constants);
    }
  }

  const std::vector<Step>& steps_;
  std::vector<std::optional<Constants>> before_;  // nothing for a step that has not been reached
  std::vector<size_t> pending_;
};

}  // namespace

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

std::optional<uint64_t> jump_slot(std::string_view code, uint64_t address) {
  Decoder decoder(code, address);
  while (const cs_insn* instruction = decoder.next()) {
    if (instruction->id != X86_INS_JMP) continue;
    const cs_x86_op& target = operands_of(*instruction)[0];
    if (target.type != X86_OP_MEM || target.mem.base != X86_REG_RIP) break;
    return instruction->address + instruction->size + target.mem.disp;
  }
  return std::nullopt;
}

bool fills_jump_slot(uint32_t relocation_type) {
  return relocation_type == R_X86_64_JUMP_SLOT || relocation_type == R_X86_64_GLOB_DAT ||
         relocation_type == R_X86_64_IRELATIVE;
}

std::optional<int> system_call_number(std::string_view code, uint64_t address, uint64_t end) {
  std::vector<Step> steps;
  std::optional<size_t> call;
  Decoder decoder(code, address);
  while (const cs_insn* instruction = decoder.next()) {
    if (instruction->id == X86_INS_INVALID) return std::nullopt;
    steps.push_back(step_of(decoder, *instruction));
    if (steps.back().is_system_call && instruction->address + instruction->size == end)
      call = steps.size() - 1;
  }
  return call ? ConstantFlow(steps).before(*call, kRax) : std::nullopt;
}

}  // namespace gyre
