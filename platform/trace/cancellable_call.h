#pragma once

#include "platform/cpu/raw_syscall.h"
#include "platform/process/proc.h"

namespace gyre {

// musl, and glibc from 2.41 on, cancel a thread only while it is at their own system call instruction, which
// a return follows: their "cancellation point". The rest of a split transfer must therefore be made by that
// instruction too, with a return address that leads to gyre's code. Otherwise pthread_cancel would wait for
// as long as the transfer does.
//
// Returns the address of that point, if the thread's system call that returns to `pc` was made by it, or 0.
inline uint64_t cancellation_point_before(pid_t tid, uint64_t pc) {
  using Code = std::remove_const_t<decltype(cpu::kSystemCallAndReturn)>;
  const uint64_t point = pc - cpu::kSystemCallSize;
  return proc::read_value<Code>(tid, point) == cpu::kSystemCallAndReturn ? point : 0;
}

}  // namespace gyre
