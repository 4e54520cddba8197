#pragma once

#include "platform/cpu/cancellation_point.h"
#include "platform/process/proc.h"

namespace gyre {

// Whether the thread's system call that returns to `pc` was made by a cpu::CancellationPoint.
inline bool follows_cancellation_point(pid_t tid, uint64_t pc) {
  using cpu::CancellationPoint;
  return proc::read_value<CancellationPoint::Code>(tid, CancellationPoint::before(pc)) ==
         CancellationPoint::kCode;
}

}  // namespace gyre
