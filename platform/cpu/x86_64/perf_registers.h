#pragma once

#include <asm/perf_regs.h>

#include <bit>

#include "platform/cpu/registers.h"
#include "platform/elf/address_space.h"

// The registers of a perf sample. It holds those whose bit is set in a mask, in the order of the bits.
namespace gyre::cpu {

// perf's number for each of `Registers`.
constexpr int kPerfRegisterNumbers[Registers::kCount] = {
    PERF_REG_X86_AX,  PERF_REG_X86_DX,  PERF_REG_X86_CX,  PERF_REG_X86_BX,  PERF_REG_X86_SI,
    PERF_REG_X86_DI,  PERF_REG_X86_BP,  PERF_REG_X86_SP,  PERF_REG_X86_R8,  PERF_REG_X86_R9,
    PERF_REG_X86_R10, PERF_REG_X86_R11, PERF_REG_X86_R12, PERF_REG_X86_R13, PERF_REG_X86_R14,
    PERF_REG_X86_R15, PERF_REG_X86_IP};

constexpr uint64_t kPerfRegisterMask = [] {
  uint64_t mask = 0;
  for (const int number : kPerfRegisterNumbers) mask |= uint64_t{1} << number;
  return mask;
}();

inline Registers from_perf(std::span<const uint64_t> sampled) {
  Registers registers{{{}, true}};
  for (int i = 0; i < Registers::kCount; ++i) {
    const uint64_t lower_bits = (uint64_t{1} << kPerfRegisterNumbers[i]) - 1;
    registers.values[i] = sampled[std::popcount(kPerfRegisterMask & lower_bits)];
  }
  return registers;
}

// Whether a thread that is in the kernel entered it by a system call, which leaves its return address in rcx.
inline bool is_in_system_call(const Registers& user, AddressSpace& /*code*/) {
  constexpr int kRcx = 2;
  return user.values[kRcx] == user.ip();
}

}  // namespace gyre::cpu
