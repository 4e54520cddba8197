#pragma once

#include <sys/syscall.h>

#include <algorithm>

#include "platform/cpu/raw_syscall.h"
#include "platform/process/blocked_call.h"
#include "profiler/collector/history/segment.h"

// What a thread waits for, by the system call that it is blocked in.
namespace gyre::collector {

inline WaitKind kind_of(const BlockedCall& call) {
  switch (call.number) {
    case SYS_futex:
    case SYS_futex_waitv:
    case SYS_flock:
    case SYS_fcntl:
    case SYS_semop:
    case SYS_semtimedop:
      return WaitKind::kLock;
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case cpu::kPause:
    case SYS_rt_sigsuspend:
    case SYS_rt_sigtimedwait:
      return WaitKind::kSleep;
    case cpu::kPoll:
    case SYS_ppoll:
      return call.arguments[1] == 0 ? WaitKind::kSleep : WaitKind::kInputOutput;
    case cpu::kSelect:
    case SYS_pselect6:
      return call.arguments[0] == 0 ? WaitKind::kSleep : WaitKind::kInputOutput;
    case -1:
    case SYS_wait4:
    case SYS_waitid:
    case cpu::kVfork:
    case SYS_clone:
    case SYS_clone3:
    case SYS_execve:
    case SYS_mmap:
    case SYS_munmap:
    case SYS_mremap:
    case SYS_mprotect:
    case SYS_madvise:
    case SYS_brk:
    case SYS_restart_syscall:
    case SYS_exit:
    case SYS_exit_group:
    case SYS_membarrier:
      return WaitKind::kOther;
    default:
      return WaitKind::kInputOutput;
  }
}

inline bool waits_for_events(const BlockedCall& call) {
  constexpr int64_t kCalls[] = {cpu::kEpollWait, SYS_epoll_pwait, SYS_epoll_pwait2, cpu::kPoll,
                                SYS_ppoll,       cpu::kSelect,    SYS_pselect6};
  return std::ranges::count(kCalls, call.number) > 0 && kind_of(call) == WaitKind::kInputOutput;
}

}  // namespace gyre::collector
