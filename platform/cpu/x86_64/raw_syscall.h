#pragma once

#include <linux/audit.h>
#include <sys/syscall.h>

#include <array>
#include <cstdint>

namespace gyre::cpu {

using SyscallArguments = std::array<uint64_t, 6>;

constexpr uint64_t kSystemCallSize = 2;
constexpr std::array<uint8_t, 3> kSystemCallAndReturn = {0x0f, 0x05, 0xc3};  // syscall; ret

constexpr uint32_t kAuditArchitecture = AUDIT_ARCH_X86_64;

// System calls that newer CPUs lack. Such a CPU gives each a number that no call has.
enum LegacyCall : long {
  kEpollWait = SYS_epoll_wait,
  kFork = SYS_fork,
  kPause = SYS_pause,
  kPoll = SYS_poll,
  kSelect = SYS_select,
  kVfork = SYS_vfork
};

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

// Makes Valgrind's "client request": rotations that do nothing on a real CPU, and which Valgrind answers in
// rdx.
inline uint64_t ask_valgrind(uint64_t code, uint64_t argument = 0) {
  const uint64_t request[6] = {code, argument};
  uint64_t answer = 0;
  asm volatile("rolq $3, %%rdi; rolq $13, %%rdi; rolq $61, %%rdi; rolq $51, %%rdi; xchgq %%rbx, %%rbx"
               : "+d"(answer)
               : "a"(request), "m"(request)
               : "cc", "memory");
  return answer;
}

}  // namespace gyre::cpu
