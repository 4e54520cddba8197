#pragma once

#include <optional>

#include "platform/cpu/registers.h"
#include "platform/elf/address_space.h"

namespace gyre {

// Evaluates the DWARF expression at `address`, which begins with its length. `first` is on its stack at the
// start, if it is given. Empty if the expression is not valid, runs too long, or needs a register or a word
// that is not to be had.
std::optional<uint64_t> evaluate_expression(AddressSpace& space, uintptr_t address,
                                            const cpu::Registers& registers,
                                            std::optional<uint64_t> first = std::nullopt);

}  // namespace gyre
