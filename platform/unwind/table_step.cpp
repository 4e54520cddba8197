#include "platform/unwind/table_step.h"

#include "platform/unwind/table_expression.h"
#include "platform/unwind/table_row.h"

namespace gyre {
namespace {

using cpu::Registers;
using Column = TableRow::Column;

uintptr_t value_in(const Registers& registers, uint64_t number) {
  return number < Registers::kCount ? registers.values[number] : Registers::kUnknown;
}

uintptr_t base_of(AddressSpace& space, const TableRow& row, const Registers& callee) {
  if (row.base_expression != 0)
    return evaluate_expression(space, row.base_expression, callee).value_or(Registers::kUnknown);
  const uintptr_t value = value_in(callee, row.base_register);
  return value == Registers::kUnknown ? value : value + row.base_offset;
}

uintptr_t restored_value(AddressSpace& space, Column column, int number, const Registers& callee,
                         uintptr_t base) {
  const auto word_at = [&](uintptr_t address) {
    uintptr_t word = 0;
    return address != Registers::kUnknown && space.read(address, word) ? word : Registers::kUnknown;
  };
  const auto evaluate = [&] {
    return evaluate_expression(space, column.operand, callee, base).value_or(Registers::kUnknown);
  };
  switch (column.kind) {
    case Column::kUnchanged:
      return number == Registers::kSp ? base : callee.values[number];
    case Column::kSavedAtOffset:
      return word_at(base + column.operand);
    case Column::kBasePlusOffset:
      return base + column.operand;
    case Column::kInRegister:
      return value_in(callee, column.operand);
    case Column::kSavedAtExpression:
      return word_at(evaluate());
    case Column::kValueOfExpression:
      return evaluate();
    default:
      return Registers::kUnknown;
  }
}

}  // namespace

bool step_by_table(AddressSpace& space, const TableEntry& entry, Registers& registers) {
  const auto row = find_table_row(space, entry, address_in_function(registers));
  if (!row || entry.return_column >= Registers::kCount) return false;
  if (row->columns[entry.return_column].kind == Column::kUndefined) {
    registers = Registers::of_frame(0, Registers::kUnknown, Registers::kUnknown, false);
    return true;
  }
  const uintptr_t base = base_of(space, *row, registers);
  const bool returns_to_itself =
      entry.return_column == Registers::kIp && row->columns[Registers::kIp].kind == Column::kUnchanged;
  if (base == Registers::kUnknown || returns_to_itself) return false;
  Registers caller{{{}, entry.is_signal_frame}};
  for (int number = 0; number < Registers::kCount; ++number)
    caller.values[number] = restored_value(space, row->columns[number], number, registers, base);
  caller.values[Registers::kIp] = caller.values[entry.return_column];
  if (caller.ip() == Registers::kUnknown || caller.sp() == Registers::kUnknown) return false;
  registers = caller;
  return true;
}

}  // namespace gyre
