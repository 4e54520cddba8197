#include "platform/unwind/table_expression.h"

#include <iterator>

#include "platform/unwind/table_reader.h"

namespace gyre {
namespace {

std::optional<uint64_t> combine_operands(uint8_t code, uint64_t left, uint64_t right) {
  const auto signed_left = static_cast<int64_t>(left);
  const auto signed_right = static_cast<int64_t>(right);
  switch (code) {
    case DW_OP_plus:
      return left + right;
    case DW_OP_minus:
      return left - right;
    case DW_OP_mul:
      return left * right;
    case DW_OP_div:  // the lowest number divided by -1 would trap
      if (right == 0) return std::nullopt;
      return signed_right == -1 ? -left : signed_left / signed_right;
    case DW_OP_mod:
      return right == 0 ? std::nullopt : std::optional(left % right);
    case DW_OP_and:
      return left & right;
    case DW_OP_or:
      return left | right;
    case DW_OP_xor:
      return left ^ right;
    case DW_OP_shl:
      return right < 64 ? left << right : 0;
    case DW_OP_shr:
      return right < 64 ? left >> right : 0;
    case DW_OP_shra:
      return signed_left >> (right < 64 ? right : 63);
    case DW_OP_eq:
      return left == right;
    case DW_OP_ne:
      return left != right;
    case DW_OP_lt:
      return signed_left < signed_right;
    case DW_OP_le:
      return signed_left <= signed_right;
    case DW_OP_gt:
      return signed_left > signed_right;
    case DW_OP_ge:
      return signed_left >= signed_right;
    default:
      return std::nullopt;
  }
}

// Any mistake fails the reader, which ends the run.
class ExpressionMachine {
 public:
  ExpressionMachine(AddressSpace& space, uintptr_t address, const cpu::Registers& registers)
      : space_(space), registers_(registers), reader_(space, address, UINTPTR_MAX) {
    reader_.end_after(reader_.take_unsigned());
  }

  std::optional<uint64_t> run(std::optional<uint64_t> first) {
    constexpr int kMostSteps = 1000;  // an expression can loop
    if (first) push(first);
    for (int steps = 0; reader_.has_more(); ++steps) {
      if (steps == kMostSteps) return std::nullopt;
      const auto code = reader_.take<uint8_t>();
      if (!rearrange(code)) push(value_of(code));
    }
    const uint64_t result = pop();
    return reader_.has_failed() ? std::nullopt : std::optional(result);
  }

 private:
  // Carries out an operation that yields no new value, and returns whether `code` is one.
  bool rearrange(uint8_t code) {
    if (code == DW_OP_skip || code == DW_OP_bra) {
      const auto distance = reader_.take<int16_t>();
      if (code == DW_OP_skip || pop() != 0) reader_.move_to(reader_.position() + distance);
    } else if (code == DW_OP_swap || code == DW_OP_rot) {
      const uint64_t top = pop();
      const uint64_t second = pop();
      const uint64_t third = code == DW_OP_rot ? pop() : 0;
      push(top);
      if (code == DW_OP_rot) push(third);
      push(second);
    } else if (code == DW_OP_drop) {
      pop();
    } else {
      return code == DW_OP_nop;
    }
    return true;
  }

  // Takes the operation's operands, and returns its result.
  std::optional<uint64_t> value_of(uint8_t code) {
    if (code >= DW_OP_lit0 && code <= DW_OP_lit31) return code - DW_OP_lit0;
    if (code >= DW_OP_breg0 && code <= DW_OP_breg31) return register_plus_offset(code - DW_OP_breg0);
    switch (code) {
      case DW_OP_bregx:
        return register_plus_offset(reader_.take_unsigned());
      case DW_OP_const1u:
        return reader_.take<uint8_t>();
      case DW_OP_const1s:
        return reader_.take<int8_t>();
      case DW_OP_const2u:
        return reader_.take<uint16_t>();
      case DW_OP_const2s:
        return reader_.take<int16_t>();
      case DW_OP_const4u:
        return reader_.take<uint32_t>();
      case DW_OP_const4s:
        return reader_.take<int32_t>();
      case DW_OP_addr:
      case DW_OP_const8u:
      case DW_OP_const8s:
        return reader_.take<uint64_t>();
      case DW_OP_constu:
        return reader_.take_unsigned();
      case DW_OP_consts:
        return reader_.take_signed();
      case DW_OP_dup:
        return below_top(0);
      case DW_OP_over:
        return below_top(1);
      case DW_OP_pick:
        return below_top(reader_.take<uint8_t>());
      case DW_OP_deref:
        return load(sizeof(uint64_t));
      case DW_OP_deref_size:
        return load(reader_.take<uint8_t>());
      case DW_OP_plus_uconst:
        return pop() + reader_.take_unsigned();
      case DW_OP_neg:
        return -pop();
      case DW_OP_not:
        return ~pop();
      case DW_OP_abs: {
        const uint64_t value = pop();
        return static_cast<int64_t>(value) < 0 ? -value : value;
      }
      default: {
        const uint64_t right = pop();
        return combine_operands(code, pop(), right);
      }
    }
  }

  std::optional<uint64_t> register_plus_offset(uint64_t number) {
    if (number >= cpu::Registers::kCount || registers_.values[number] == cpu::Registers::kUnknown)
      return std::nullopt;
    return registers_.values[number] + reader_.take_signed();
  }

  std::optional<uint64_t> load(size_t size) {
    uint64_t value = 0;
    return size <= sizeof value && space_.read(pop(), &value, size) ? std::optional(value) : std::nullopt;
  }

  std::optional<uint64_t> below_top(size_t distance) const {
    return distance < depth_ ? std::optional(stack_[depth_ - 1 - distance]) : std::nullopt;
  }

  void push(std::optional<uint64_t> value) {
    if (!value || depth_ == std::size(stack_)) return reader_.fail();
    stack_[depth_++] = *value;
  }

  uint64_t pop() {
    if (depth_ > 0) return stack_[--depth_];
    reader_.fail();
    return 0;
  }

  AddressSpace& space_;
  const cpu::Registers& registers_;
  TableReader reader_;
  uint64_t stack_[32];
  size_t depth_ = 0;
};

}  // namespace

std::optional<uint64_t> evaluate_expression(AddressSpace& space, uintptr_t address,
                                            const cpu::Registers& registers, std::optional<uint64_t> first) {
  return ExpressionMachine(space, address, registers).run(first);
}

}  // namespace gyre
