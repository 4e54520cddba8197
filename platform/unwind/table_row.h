#pragma once

#include <optional>

#include "platform/cpu/registers.h"
#include "platform/unwind/table_entry.h"

namespace gyre {

// How to restore the caller's registers at one address of a function. The frame's base is DWARF's CFA.
struct TableRow {
  struct Column {
    enum Kind : uint8_t {
      kUnchanged,
      kUndefined,
      kSavedAtOffset,      // from the base
      kBasePlusOffset,     // that is the value itself
      kInRegister,         // `operand` is the other register's number
      kSavedAtExpression,  // `operand` is the address of an expression: see table_expression.h
      kValueOfExpression,
    };

    Kind kind = kUnchanged;
    uint64_t operand = 0;
  };

  uint64_t base_register = cpu::Registers::kCount;
  uint64_t base_offset = 0;
  uintptr_t base_expression = 0;  // if set, it overrides the register and the offset
  Column columns[cpu::Registers::kCount];
};

// Runs the entry's instructions up to `address`. Empty if they are not valid. It needs some KiB of stack.
std::optional<TableRow> find_table_row(AddressSpace& space, const TableEntry& entry, uintptr_t address);

}  // namespace gyre
