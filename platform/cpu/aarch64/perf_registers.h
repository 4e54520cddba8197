#pragma once

#include "platform/cpu/registers.h"
#include "platform/elf/address_space.h"

// The registers of a perf sample. perf numbers them as DWARF does.
namespace gyre::cpu {

constexpr uint64_t kPerfRegisterMask = (uint64_t{1} << Registers::kCount) - 1;

inline Registers from_perf(std::span<const uint64_t> sampled) { return Registers::of_words(sampled.data()); }

// Whether a thread that is in the kernel entered it by a system call. If its process has ended, and its code
// cannot be read, the register for the call's number has to do.
inline bool is_in_system_call(const Registers& user, AddressSpace& code) {
  uint32_t before = 0;
  return may_be_call_number(user.values[kNumberRegister]) &&
         (!code.read(user.ip() - a64::kSize, before) || before == a64::kSystemCall);
}

}  // namespace gyre::cpu
