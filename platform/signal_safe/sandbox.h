#pragma once

#include <linux/filter.h>

#include <atomic>
#include <span>

#include "platform/x86_64/raw_syscall.h"

// A seccomp filter may kill the process for a system call that the program itself never makes. So
// gyre keeps a copy of each filter that the program installs, and runs it before every call of its
// own. A filter of one thread is taken to hold for all.
namespace gyre::sandbox {

extern std::atomic<bool> active;

// Call before the filter is installed. Returns what `withdraw` needs if the kernel then refuses it.
int remember(std::span<const sock_filter> filter);
int remember_strict_mode();
void withdraw(int filter);

bool filters_allow(long number, const cpu::SyscallArguments& arguments);
// Whether the call would at worst fail with an error.
bool survives(long number, const cpu::SyscallArguments& arguments);

inline bool allows(long number, const cpu::SyscallArguments& arguments = {}) {
  return !active.load(std::memory_order_acquire) || filters_allow(number, arguments);
}

}  // namespace gyre::sandbox
