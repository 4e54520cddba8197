#pragma once

#include <linux/futex.h>

#include "platform/cpu/resume_context.h"
#include "platform/signal_safe/clock.h"
#include "platform/signal_safe/syscall.h"

namespace gyre {

// After a stop, a thread that was in poll, nanosleep or a timed futex wait passes through user mode to call
// restart_syscall. If a signal handler runs just there, its rt_sigreturn makes the kernel forget the sleep,
// which then fails with EINTR. So a handler that the program must not notice restores the registers itself.
//
// Call this from a handler that has all signals blocked. It returns only if rt_sigreturn has to be used after
// all. Pass `sets_signal_stack` if the handler has changed the signal stack, or the kernel has disabled it.
inline void leave_handler_without_sigreturn(const ucontext_t& context, bool sets_signal_stack) {
  cpu::resume_context(context, [&](uintptr_t place) {
    return sys::probe_page(place) == 1 &&
           sandbox::allows(SYS_rt_sigprocmask, {SIG_SETMASK, place, 0, sizeof(uint64_t)}) &&
           (!sets_signal_stack || sys::call(SYS_sigaltstack, &context.uc_stack, nullptr) != -ENOSYS);
  });
}

// Sleeps in a handler. nanosleep would overwrite what the kernel remembers of the sleep that the signal has
// interrupted.
inline void nap_in_handler(int64_t nanoseconds) {
  const uint32_t never_woken = 0;
  const timespec nap = clock::to_timespec(nanoseconds);
  sys::call(SYS_futex, &never_woken, FUTEX_WAIT_PRIVATE, never_woken, &nap);
}

}  // namespace gyre
