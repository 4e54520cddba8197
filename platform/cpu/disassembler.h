#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gyre {

struct Instruction {
  uint64_t address;
  std::string text;
};

// A call, jump, return or trap.
struct Branch {
  uint64_t end;     // of the instruction
  uint64_t target;  // 0 unless it is a fixed address
  bool is_call;
  bool goes_on;  // whether the next instruction may run after it
};

// Reads the machine code of one CPU. Every build has them all, since a profile may be opened on any machine.
// In these functions, `code` is the bytes at `address`.
struct InstructionSet {
  // For an ELF header's `e_machine`. An unknown one is taken for this CPU.
  static const InstructionSet& of(uint16_t machine);

  const char* name;  // as Firefox Profiler has it
  // Bytes that begin no known instruction are listed as data.
  std::vector<Instruction> (*disassemble)(std::string_view code, uint64_t address);
  std::vector<Branch> (*find_branches)(std::string_view code, uint64_t address);

  uint64_t direct_call_size;
  // The target, if `code` is a call of a fixed address.
  std::optional<uint64_t> (*direct_call_target)(std::string_view code, uint64_t address);

  // The address of the pointer through which a PLT stub jumps. `code` has `stub_bytes` in all, and begins
  // `bytes_before_stub` before an instruction of the stub.
  std::optional<uint64_t> (*jump_slot)(std::string_view code, uint64_t address);
  uint64_t bytes_before_stub;
  uint64_t stub_bytes;
  // Whether a relocation of this type can fill such a pointer.
  bool (*fills_jump_slot)(uint32_t relocation_type);
};

}  // namespace gyre
