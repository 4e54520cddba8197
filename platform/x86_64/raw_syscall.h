#pragma once

#include <linux/audit.h>

#include <array>
#include <cstdint>

namespace gyre::cpu {

using SyscallArguments = std::array<uint64_t, 6>;

constexpr uint32_t kAuditArchitecture = AUDIT_ARCH_X86_64;
constexpr uintptr_t kPageSize = 4096;

// Returns -errno on failure. Unlike libc's wrappers it leaves errno alone and is no cancellation point.
inline long raw_syscall(long number, const SyscallArguments& arguments) {
  register uint64_t r10 asm("r10") = arguments[3];
  register uint64_t r8 asm("r8") = arguments[4];
  register uint64_t r9 asm("r9") = arguments[5];
  asm volatile("syscall"
               : "+a"(number)
               : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "r"(r10), "r"(r8), "r"(r9)
               : "rcx", "r11", "memory");
  return number;
}

inline void pause_spinning() { __builtin_ia32_pause(); }

}  // namespace gyre::cpu
