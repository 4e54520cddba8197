#pragma once

#include <elfutils/libdw.h>

#include <span>

#include "platform/cpu/frame_rule.h"

// Turns the DWARF expressions of call frame information into formulas. The result is unknown if the
// expression has another form than a formula can have. `address` stands in for the instruction pointer, of
// which the linker's rules for the PLT use the lowest bits.
namespace gyre::stacks {

cpu::Formula formula_of_value(std::span<const Dwarf_Op> expression, uint64_t address);

// For an expression that tells where a value is.
cpu::Formula formula_of_location(std::span<const Dwarf_Op> expression, uint64_t address);

}  // namespace gyre::stacks
