#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "platform/cpu/architecture.h"

// In all these functions, `code` is the bytes at `address`.
namespace gyre {

struct Instruction {
  uint64_t address;
  std::string text;  // in Intel syntax
};

// A byte that begins no known instruction is listed as data.
std::vector<Instruction> disassemble(std::string_view code, uint64_t address);

// A call, jump, return or trap.
struct Branch {
  uint64_t end;     // of the instruction
  uint64_t target;  // 0 unless it is a fixed address
  bool is_call;
  bool goes_on;  // whether the next instruction may run after it
};
std::vector<Branch> find_branches(std::string_view code, uint64_t address);

constexpr uint64_t kDirectCallSize = 5;
// The target, if `code` is a call of a fixed address.
std::optional<uint64_t> direct_call_target(std::string_view code, uint64_t address);

// The address of the pointer through which the PLT stub in `code` jumps.
std::optional<uint64_t> jump_slot(std::string_view code, uint64_t address);
// Whether a relocation of this type can fill such a pointer.
bool fills_jump_slot(uint32_t relocation_type);

}  // namespace gyre
