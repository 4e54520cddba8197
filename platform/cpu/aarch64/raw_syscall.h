#pragma once

#include <linux/audit.h>
#include <sys/syscall.h>

#include <array>
#include <cstdint>

namespace gyre::cpu {

using SyscallArguments = std::array<uint64_t, 6>;

constexpr uint64_t kSystemCallSize = 4;
constexpr std::array<uint32_t, 2> kSystemCallAndReturn = {0xd4000001, 0xd65f03c0};  // svc #0; ret

constexpr uint32_t kAuditArchitecture = AUDIT_ARCH_AARCH64;

// System calls that only older CPUs have. No call has these numbers.
enum LegacyCall : long { kEpollWait = -100, kFork, kPause, kPoll, kSelect, kVfork };

// Returns -errno on failure. Unlike libc's wrappers it leaves errno alone and is no cancellation point.
inline long raw_syscall(long number, const SyscallArguments& arguments) {
  const auto [first, second, third, fourth, fifth, sixth] = arguments;  // no call may come between the rest
  register long x8 asm("x8") = number;
  register uint64_t x0 asm("x0") = first;
  register uint64_t x1 asm("x1") = second;
  register uint64_t x2 asm("x2") = third;
  register uint64_t x3 asm("x3") = fourth;
  register uint64_t x4 asm("x4") = fifth;
  register uint64_t x5 asm("x5") = sixth;
  asm volatile("svc #0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
  return static_cast<long>(x0);
}

// Makes Valgrind's "client request": rotations that do nothing on a real CPU, and which Valgrind answers in
// x3.
inline uint64_t ask_valgrind(uint64_t code, uint64_t argument = 0) {
  const uint64_t request[6] = {code, argument};
  register uint64_t answer asm("x3") = 0;
  register const uint64_t* x4 asm("x4") = request;
  asm volatile("ror x12, x12, #3; ror x12, x12, #13; ror x12, x12, #51; ror x12, x12, #61; orr x10, x10, x10"
               : "+r"(answer)
               : "r"(x4), "m"(request)
               : "cc", "memory");
  return answer;
}

}  // namespace gyre::cpu
