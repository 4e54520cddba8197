#include "profiler/stacks/dwarf_formula.h"

#include <dwarf.h>

#include <optional>
#include <vector>

namespace gyre::stacks {
namespace {

using cpu::Formula;

// An entry of the expression's stack. Unlike elsewhere, a formula with no base is a constant here, or a
// scaled index. All arithmetic wraps at 32 bits.
using Term = std::optional<Formula>;

Formula constant(uint64_t value) { return {.offset = static_cast<int32_t>(value)}; }
bool is_constant(const Formula& term) { return term == constant(term.offset); }
bool is_register(const Formula& term) {
  return term.base != Formula::kNone && term == Formula::sum(term.base, 0);
}

Term register_plus(uint64_t number, uint64_t offset, uint64_t address) {
  if (number == cpu::Registers::kIp) return constant(address + offset);
  if (number >= cpu::Registers::kCount) return std::nullopt;
  return Formula::sum(static_cast<int8_t>(number), static_cast<int32_t>(offset));
}

Term word_at(Formula address) {
  if (address.base == Formula::kNone || std::exchange(address.is_loaded, true)) return std::nullopt;
  return address;
}

Term add(Formula left, Formula right) {
  if (left.base == Formula::kNone && !is_constant(right)) std::swap(left, right);
  int32_t& offset = left.is_loaded ? left.addend : left.offset;
  offset = static_cast<int32_t>(int64_t{offset} + right.offset);
  if (is_constant(right)) return left;
  if (left.is_loaded || right.is_loaded || left.index != Formula::kNone) return std::nullopt;
  if (right.base != Formula::kNone && right.index != Formula::kNone) return std::nullopt;
  left.index = right.base != Formula::kNone ? right.base : right.index;
  left.scale = right.base != Formula::kNone ? 1 : right.scale;
  return left;
}

Term combine(uint8_t operation, const Formula& left, const Formula& right) {
  if (operation == DW_OP_plus) return add(left, right);
  if (!is_constant(right)) return std::nullopt;
  const int64_t number = right.offset;
  if (operation == DW_OP_minus) return add(left, constant(-number));
  if (operation == DW_OP_mul && is_register(left) && number > 0 && number <= UINT8_MAX)
    return Formula{.index = left.base, .scale = static_cast<uint8_t>(number)};
  if (!is_constant(left)) return std::nullopt;
  if (operation == DW_OP_and) return constant(left.offset & number);
  if (operation == DW_OP_ge) return constant(left.offset >= number ? 1 : 0);
  if (operation == DW_OP_shl) return constant(static_cast<uint64_t>(left.offset) << (number & 63));
  return std::nullopt;
}

// Takes the operation's operands off `stack`, and returns its result.
Term apply(const Dwarf_Op& operation, std::vector<Formula>& stack, uint64_t address) {
  const uint8_t code = operation.atom;
  if (code >= DW_OP_lit0 && code <= DW_OP_lit31) return constant(code - DW_OP_lit0);
  if (code >= DW_OP_const1u && code <= DW_OP_consts) return constant(operation.number);
  if (code >= DW_OP_breg0 && code <= DW_OP_breg31)
    return register_plus(code - DW_OP_breg0, operation.number, address);
  if (code == DW_OP_bregx) return register_plus(operation.number, operation.number2, address);
  if (code == DW_OP_call_frame_cfa) return Formula::sum(Formula::kFrameBase, 0);
  if (stack.empty()) return std::nullopt;
  const Formula top = stack.back();
  stack.pop_back();
  if (code == DW_OP_deref) return word_at(top);
  if (code == DW_OP_plus_uconst) return add(top, constant(operation.number));
  if (stack.empty()) return std::nullopt;
  const Formula below = stack.back();
  stack.pop_back();
  return combine(code, below, top);
}

}  // namespace

Formula formula_of_value(std::span<const Dwarf_Op> expression, uint64_t address) {
  std::vector<Formula> stack;
  for (const Dwarf_Op& operation : expression) {
    const Term result = apply(operation, stack, address);
    if (!result) return {};
    stack.push_back(*result);
  }
  return stack.empty() ? Formula() : stack.back();
}

Formula formula_of_location(std::span<const Dwarf_Op> expression, uint64_t address) {
  if (expression.empty()) return {};
  if (expression.back().atom == DW_OP_regx)
    return register_plus(expression.back().number, 0, address).value_or(Formula());
  if (expression.back().atom == DW_OP_stack_value)
    return formula_of_value(expression.first(expression.size() - 1), address);
  return word_at(formula_of_value(expression, address)).value_or(Formula());
}

}  // namespace gyre::stacks
