#pragma once

#include <linux/filter.h>

#include <atomic>
#include <span>

#include "platform/cpu/raw_syscall.h"

// A seccomp filter may kill the process for a system call that the program itself never makes. So gyre keeps
// a copy of each filter that the program installs, and interprets the copies before every system call of its
// own. A filter on one thread is assumed to apply to all.
namespace gyre::sandbox {

extern std::atomic<bool> active;

// Call before the filter is installed. Returns what `withdraw` needs if the kernel then refuses it.
int remember(std::span<const sock_filter> filter);
int remember_strict_mode();
void withdraw(int filter);

bool filters_allow(long number, const cpu::SyscallArguments& arguments);
// Whether the filters would at worst make the call fail with an error, and not kill or signal the thread.
bool survives(long number, const cpu::SyscallArguments& arguments);

inline bool allows(long number, const cpu::SyscallArguments& arguments = {}) {
  return !active.load(std::memory_order_acquire) || filters_allow(number, arguments);
}

}  // namespace gyre::sandbox
