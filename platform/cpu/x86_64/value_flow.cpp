#include "platform/cpu/value_flow.h"

#include <algorithm>
#include <array>
#include <map>

#include "platform/cpu/x86_64/operands.h"

namespace gyre {
namespace {

// The general registers by DWARF number: rax, rcx, r11, rdx, rsi, rdi, r8 to r10, and then those that calls
// preserve.
constexpr int8_t kRegisters[] = {0, 2, 11, 1, 4, 5, 8, 9, 10, 3, 7, 6, 12, 13, 14, 15};
constexpr int kRegisterCount = std::size(kRegisters);
constexpr int kRax = 0;
constexpr int kRsp = 10;
constexpr int kOther = kRegisterCount;  // stands for every register that is not followed
constexpr uint32_t kChangedBySystemCall = 0b111;
constexpr uint32_t kChangedByCall = 0b1'1111'1111;
constexpr uint32_t kChangedByCompareExchange = 0b1001;

constexpr int kWord = 8;
constexpr int kStackArguments = 4;
// These limits bound the work on any code, and keep sums of offsets from overflowing.
constexpr size_t kMaxSlots = 24;
constexpr int64_t kMaxOffset = 1 << 20;

int index_of(unsigned name) {
  return static_cast<int>(std::ranges::find(kRegisters, dwarf_number(name, std::size(kRegisterParts[0]))) -
                          kRegisters);
}

struct Operand {
  enum Kind : uint8_t { kNone, kConstant, kRegister, kMemory, kAddress };

  Kind kind = kNone;
  int base = kOther;   // the register, or the one from which memory is addressed
  int64_t number = 0;  // the constant, or the displacement
  int size = kWord;
};

Operand operand_of(const cs_x86_op& operand) {
  if (operand.type == X86_OP_REG) return {Operand::kRegister, index_of(operand.reg), 0, operand.size};
  if (operand.type == X86_OP_IMM) return {Operand::kConstant, kOther, operand.imm, operand.size};
  const bool is_plain = operand.mem.index == X86_REG_INVALID && operand.mem.segment == X86_REG_INVALID;
  return {Operand::kMemory, is_plain ? index_of(operand.mem.base) : kOther, operand.mem.disp, operand.size};
}

// What one instruction does to values and to the flow of control.
struct Step {
  uint64_t address = 0;
  // The effects happen in this order: `source` is read, the stack pointer moves, the `changed` registers and
  // memory become unknown, and `target` is written.
  Operand source;
  int64_t stack_change = 0;
  uint32_t changed = 0;  // a bit for each register
  bool changes_any_memory = false;
  Operand target;

  std::optional<uint64_t> jump;
  bool falls_through = true;
  bool jumps_anywhere = false;
  bool is_padding = false;
};

// What is known at one instruction. Only the low 32 bits of a value count, unless it is a stack address.
class State {
 public:
  State() { registers_[kRsp] = {TracedValue::kStackAddress, 0}; }

  static State at_entry() {
    State state;
    for (int name = 0; name < kRsp; ++name) state.registers_[name] = {TracedValue::kRegisterArgument, name};
    for (int offset = 0; offset < kStackArguments * kWord; offset += kWord)
      state.slots_[kWord + offset] = {TracedValue::kStackArgument, offset};
    return state;
  }

  TracedValue passed_as(TracedValue argument) const {
    return argument.kind == TracedValue::kRegisterArgument ? read({Operand::kRegister, argument.number})
                                                           : read({Operand::kMemory, kRsp, argument.number});
  }

  State after(const Step& step) const {
    State next = *this;
    const TracedValue value = read(step.source);
    if (step.stack_change != 0) next.move_stack_pointer(step.stack_change);
    if ((step.changed >> kRsp & 1) != 0) next.move_stack_pointer(kMaxOffset);  // by an unknown amount
    for (int name = 0; name < kRegisterCount; ++name) {
      if ((step.changed >> name & 1) != 0 && name != kRsp) next.registers_[name] = {};
    }
    if (step.changes_any_memory) next.slots_.clear();
    next.write(step.target, value);
    return next;
  }

  // Merges two paths of control: keeps only the values on which both states agree.
  void meet(const State& other) {
    for (int name = 0; name < kRegisterCount; ++name) {
      if (registers_[name] != other.registers_[name]) registers_[name] = {};
    }
    std::erase_if(slots_, [&](const auto& slot) {
      return other.read({Operand::kMemory, kRsp, slot.first}) != slot.second;
    });
  }

  bool operator==(const State&) const = default;

 private:
  static bool is_near(int64_t offset) { return offset > -kMaxOffset && offset < kMaxOffset; }

  std::optional<int32_t> stack_offset(const Operand& memory) const {
    const TracedValue base = registers_[memory.base];
    if (base.kind != TracedValue::kStackAddress || !is_near(memory.number)) return std::nullopt;
    const int64_t offset = base.number + memory.number;
    return is_near(offset) ? std::optional<int32_t>(offset) : std::nullopt;
  }

  TracedValue read(const Operand& operand) const {
    if (operand.size < 4 || operand.kind == Operand::kNone) return {};
    if (operand.kind == Operand::kConstant) {
      if (operand.number < 0 || operand.number > INT32_MAX) return {};
      return {TracedValue::kConstant, static_cast<int32_t>(operand.number)};
    }
    if (operand.kind == Operand::kRegister) return registers_[operand.base];
    const auto offset = stack_offset(operand);
    if (offset && operand.kind == Operand::kAddress) return {TracedValue::kStackAddress, *offset};
    const auto slot = offset ? slots_.find(*offset) : slots_.end();
    return slot == slots_.end() ? TracedValue() : slot->second;
  }

  void write(const Operand& operand, TracedValue value) {
    if (operand.size < 4) value = {};
    if (operand.kind == Operand::kRegister && operand.base != kOther && operand.base != kRsp)
      registers_[operand.base] = value;
    if (operand.kind != Operand::kMemory) return;
    const auto offset = stack_offset(operand);
    if (!offset) return slots_.clear();  // the pointer may lead into the stack
    slots_.erase(slots_.upper_bound(*offset - 4), slots_.lower_bound(*offset + operand.size));
    if ((value.kind == TracedValue::kConstant || value.is_argument()) && slots_.size() < kMaxSlots)
      slots_[*offset] = value;
  }

  void move_stack_pointer(int64_t change) {
    const auto stays_near = [&](int32_t offset) { return is_near(change) && is_near(offset - change); };
    for (int name = 0; name < kRegisterCount; ++name) {
      TracedValue& value = registers_[name];
      if (name == kRsp || value.kind != TracedValue::kStackAddress) continue;
      value = stays_near(value.number) ? TracedValue{value.kind, static_cast<int32_t>(value.number - change)}
                                       : TracedValue();
    }
    for (const auto& [offset, value] : std::exchange(slots_, {})) {
      if (stays_near(offset)) slots_[static_cast<int32_t>(offset - change)] = value;
    }
  }

  std::array<TracedValue, kRegisterCount + 1> registers_;
  std::map<int32_t, TracedValue> slots_;  // by their offset from the stack pointer
};

// Fills in the step of an instruction that only copies a value or moves the stack pointer.
bool describe_move(const cs_insn& instruction, Step& step) {
  const auto operands = operands_of(instruction);
  const Operand first = operands.empty() ? Operand() : operand_of(operands.front());
  const Operand last = operands.empty() ? Operand() : operand_of(operands.back());
  const Operand top = {Operand::kMemory, kRsp};
  const auto move = [&](const Operand& source, const Operand& target, int64_t stack_change = 0) {
    step.source = source;
    step.target = target;
    step.stack_change = stack_change;
    return true;
  };
  const bool changes_rsp = first.kind == Operand::kRegister && first.base == kRsp;
  switch (instruction.id) {
    case X86_INS_PUSH:
      return first.size != 2 && move(first, top, -kWord);
    case X86_INS_POP:
      return first.size != 2 && !changes_rsp && move(top, first, kWord);
    case X86_INS_ADD:
    case X86_INS_SUB:
      return changes_rsp && last.kind == Operand::kConstant &&
             move({}, {}, instruction.id == X86_INS_ADD ? last.number : -last.number);
    case X86_INS_MOV:
    case X86_INS_MOVSXD:
      return !changes_rsp && move(last, first);
    case X86_INS_CDQE:
      return move({Operand::kRegister, kRax}, {Operand::kRegister, kRax});
    case X86_INS_LEA:
      return !changes_rsp && move({Operand::kAddress, last.base, last.number}, first);
    case X86_INS_XOR:
      return !changes_rsp && first.kind == Operand::kRegister && last.kind == Operand::kRegister &&
             operands.front().reg == operands.back().reg && move({Operand::kConstant}, first);
    default:
      return false;
  }
}

// For any other instruction, marks all that it may write as unknown.
void describe_losses(const Decoder& decoder, const cs_insn& instruction, Step& step) {
  const unsigned id = instruction.id;
  if (id == X86_INS_SYSCALL || decoder.is_in(CS_GRP_CALL)) {
    step.changed = id == X86_INS_SYSCALL ? kChangedBySystemCall : kChangedByCall;
    step.changes_any_memory = true;
    return;
  }
  for (const uint16_t name : decoder.registers_written()) step.changed |= 1U << index_of(name);
  if (id == X86_INS_CMPXCHG || id == X86_INS_CMPXCHG8B || id == X86_INS_CMPXCHG16B)
    step.changed |= kChangedByCompareExchange;
  // Capstone's lists of what is written have gaps, so a first operand counts as written anyway.
  const auto operands = operands_of(instruction);
  if (operands.empty() || id == X86_INS_CMP || id == X86_INS_TEST || id == X86_INS_NOP) return;
  step.target = operand_of(operands[0]);
  if (step.target.kind == Operand::kRegister) step.changed |= 1U << step.target.base;
  // A `rep` prefix makes a store longer than its operand.
  step.changes_any_memory = step.target.kind == Operand::kMemory && instruction.detail->x86.prefix[0] != 0;
}

Step step_of(const Decoder& decoder, const cs_insn& instruction) {
  Step step;
  step.address = instruction.address;
  const auto operands = operands_of(instruction);
  const unsigned id = instruction.id;
  if (!describe_move(instruction, step)) describe_losses(decoder, instruction, step);
  if ((decoder.is_in(CS_GRP_JUMP) || decoder.is_in(CS_GRP_BRANCH_RELATIVE)) && !operands.empty()) {
    if (operands[0].type == X86_OP_IMM && id != X86_INS_CALL) step.jump = operands[0].imm;
    step.jumps_anywhere = operands[0].type != X86_OP_IMM && !fixed_address(instruction, operands[0]);
  }
  step.falls_through = id != X86_INS_JMP && id != X86_INS_RET && id != X86_INS_UD2 && id != X86_INS_HLT;
  step.is_padding = id == X86_INS_NOP || id == X86_INS_INT3;
  return step;
}

// A forward data-flow analysis: propagates states along a function's jumps until they reach a fixed point.
class ValueFlow {
 public:
  explicit ValueFlow(const std::vector<Step>& steps) : steps_(steps), before_(steps.size()) {
    const bool has_switch = std::ranges::any_of(steps, &Step::jumps_anywhere);
    for (const Step& step : steps) {
      if (has_switch && step.jump) reach(index_at(*step.jump), {});  // any label may be a case
    }
    reach(0, State::at_entry());
    propagate();
    // Code that is still unreached is entered from elsewhere, as a switch case or a landing pad.
    for (size_t i = 0; i < steps.size(); ++i) {
      if (!before_[i] && !steps[i].is_padding) reach(i, {});
      propagate();
    }
  }

  State before(size_t step) const { return before_[step].value_or(State()); }

 private:
  // A jump over a `lock` prefix lands inside an instruction.
  size_t index_at(uint64_t address) const {
    const auto after = std::ranges::upper_bound(steps_, address, {}, &Step::address);
    return after == steps_.begin() || address > steps_.back().address ? steps_.size()
                                                                      : after - steps_.begin() - 1;
  }

  void reach(size_t index, State state) {
    if (index >= steps_.size()) return;
    std::optional<State>& known = before_[index];
    if (known) state.meet(*known);
    if (known == state) return;
    known = std::move(state);
    pending_.push_back(index);
  }

  void propagate() {
    while (!pending_.empty()) {
      const size_t index = pending_.back();
      pending_.pop_back();
      const Step& step = steps_[index];
      const State state = before(index).after(step);
      if (step.jump) reach(index_at(*step.jump), state);
      if (step.falls_through) reach(index + 1, state);
    }
  }

  const std::vector<Step>& steps_;
  std::vector<std::optional<State>> before_;  // nothing for a step that has not been reached
  std::vector<size_t> pending_;
};

}  // namespace

std::optional<TracedCall> trace_call(std::string_view code, uint64_t address, uint64_t end,
                                     TracedValue argument) {
  std::vector<Step> steps;
  std::optional<size_t> index;
  TracedCall call;
  Decoder decoder(kX86Dialect, code, address);
  while (const cs_insn* instruction = decoder.next()) {
    if (instruction->id == X86_INS_INVALID) return std::nullopt;
    steps.push_back(step_of(decoder, *instruction));
    if (instruction->address + instruction->size != end) continue;
    call.is_system_call = instruction->id == X86_INS_SYSCALL;
    if (!call.is_system_call && instruction->id != X86_INS_CALL) return std::nullopt;
    index = steps.size() - 1;
    for (const cs_x86_op& target : operands_of(*instruction)) {
      if (target.type == X86_OP_IMM) call.target = target.imm;
      call.target_slot = fixed_address(*instruction, target);
    }
  }
  if (!index) return std::nullopt;
  call.value = ValueFlow(steps).before(*index).passed_as(argument);
  return call;
}

}  // namespace gyre
