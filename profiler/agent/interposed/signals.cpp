// The wrappers of libc's signal functions. They hide gyre's handlers, clock signals and signal stack from the
// program.
#include "profiler/agent/linking/next.h"
#include "profiler/agent/signals/handler_stubs.h"
#include "profiler/agent/signals/signal_actions.h"
#include "profiler/agent/startup/late_loading.h"
#include "profiler/agent/threads/shared_signal.h"
#include "profiler/agent/threads/signal_masks.h"
#include "profiler/agent/threads/signal_stacks.h"
#include "profiler/agent/threads/thread_clocks.h"

using namespace gyre::agent;

namespace {

int with_errno(int error) {
  if (error == 0) return 0;
  errno = error;
  return -1;
}

sighandler_t set_handler(int number, sighandler_t handler, int flags) {
  struct sigaction action {};
  struct sigaction previous {};
  action.sa_handler = handler;
  action.sa_flags = flags;
  if (handler == SIG_ERR) errno = EINVAL;
  return handler != SIG_ERR && change_programs_action(number, &action, &previous) == 0 ? previous.sa_handler
                                                                                       : SIG_ERR;
}

// A thread that is registered but not set up has no virtual mask yet. It is set up now, before it can really
// block the clock signal that would have done that.
int change_mask(int how, const sigset_t* set, sigset_t* previous) {
  if (this_thread == nullptr && set != nullptr && sigismember(set, gyre::kClockSignal) != 0)
    set_up_if_registered();
  return change_programs_mask(how, set, previous);
}

// Returns whether the signal was blocked before, or -1.
int change_one_signal(int how, int number) {
  sigset_t one{};
  sigset_t previous{};
  if (sigaddset(&one, number) != 0 || with_errno(change_mask(how, &one, &previous)) != 0) return -1;
  return sigismember(&previous, number);
}

template <class Wait>
int past_false_wakeups(Wait wait) {
  for (;;) {
    const FalseWakeupCheck check;
    if (const int result = wait(); !check.explains(result)) return result;
  }
}

template <class Wait>
int wait_with_mask(const sigset_t* mask, Wait wait) {
  if (mask == nullptr) return wait();
  int result = 0;
  {
    const ScopedTemporaryMask temporary(*mask);
    result = past_false_wakeups(wait);
  }
  if (result < 0) stop_deferring_programs_signal();
  return result;
}

int wait_for_signal(const sigset_t* set, siginfo_t* info, const timespec* timeout) {
  siginfo_t taken;
  int number = 0;
  do {
    number = past_false_wakeups([&] { return next::sigtimedwait(set, &taken, timeout); });
  } while (number > 0 && is_clock_signal(taken));
  if (number > 0 && info != nullptr) *info = taken;
  stop_deferring_programs_signal();
  return number;
}

}  // namespace

GYRE_EXPORT int sigaction(int number, const struct sigaction* action, struct sigaction* previous) noexcept {
  return change_programs_action(number, action, previous);
}

GYRE_EXPORT sighandler_t signal(int number, sighandler_t handler) noexcept {
  // libc's signal() is used because it honours siginterrupt(). But it would return gyre's stub, so the
  // previous handler is read separately.
  struct sigaction previous {};
  if (change_programs_action(number, nullptr, &previous) != 0) return SIG_ERR;
  if (const ScopedActionChange change(number); !is_intercepted(number)) {
    const sighandler_t installed = is_intercepted(gyre::kClockSignal) ? behind_stub(handler) : handler;
    return next::signal(number, installed) == SIG_ERR ? SIG_ERR : previous.sa_handler;
  }
  return set_handler(number, handler, SA_RESTART);
}

GYRE_EXPORT sighandler_t bsd_signal(int number, sighandler_t handler) noexcept
    __attribute__((alias("signal"), leaf));

// signal() is compiled to this function in a program that is built for strict ISO C.
GYRE_EXPORT sighandler_t __sysv_signal(int number, sighandler_t handler) noexcept {
  return set_handler(number, handler, static_cast<int>(SA_RESETHAND | SA_NODEFER));
}

GYRE_EXPORT sighandler_t sysv_signal(int number, sighandler_t handler) noexcept
    __attribute__((alias("__sysv_signal")));

GYRE_EXPORT int sigignore(int number) noexcept { return set_handler(number, SIG_IGN, 0) == SIG_ERR ? -1 : 0; }

GYRE_EXPORT sighandler_t sigset(int number, sighandler_t handler) noexcept {
  struct sigaction previous {};
  if (change_programs_action(number, nullptr, &previous) != 0) return SIG_ERR;
  if (handler != SIG_HOLD && set_handler(number, handler, 0) == SIG_ERR) return SIG_ERR;
  const int was_blocked = change_one_signal(handler == SIG_HOLD ? SIG_BLOCK : SIG_UNBLOCK, number);
  return was_blocked < 0 ? SIG_ERR : was_blocked != 0 ? SIG_HOLD : previous.sa_handler;
}

GYRE_EXPORT int sighold(int number) noexcept { return std::min(change_one_signal(SIG_BLOCK, number), 0); }

GYRE_EXPORT int sigrelse(int number) noexcept { return std::min(change_one_signal(SIG_UNBLOCK, number), 0); }

GYRE_EXPORT int pthread_sigmask(int how, const sigset_t* set, sigset_t* previous) noexcept {
  return change_mask(how, set, previous);
}

GYRE_EXPORT int sigprocmask(int how, const sigset_t* set, sigset_t* previous) noexcept {
  return with_errno(change_mask(how, set, previous));
}

GYRE_EXPORT int sigaltstack(const stack_t* stack, stack_t* previous) noexcept {
  ThreadState* thread = own_thread_state();
  if (thread == nullptr || !thread->own.is_set_up) return next::sigaltstack(stack, previous);
  return with_errno(static_cast<int>(-change_programs_signal_stack(*thread, stack, previous)));
}

GYRE_EXPORT int sigtimedwait(const sigset_t* set, siginfo_t* info, const timespec* timeout) {
  return wait_for_signal(set, info, timeout);
}

GYRE_EXPORT int sigwaitinfo(const sigset_t* set, siginfo_t* info) {
  return wait_for_signal(set, info, nullptr);
}

GYRE_EXPORT int sigwait(const sigset_t* set, int* number) {
  int taken = 0;
  do {
    taken = wait_for_signal(set, nullptr, nullptr);
  } while (taken < 0 && errno == EINTR);
  if (taken < 0) return errno;
  *number = taken;
  return 0;
}

GYRE_EXPORT int sigsuspend(const sigset_t* mask) {
  return wait_with_mask(mask, [&] { return next::sigsuspend(mask); });
}

GYRE_EXPORT int ppoll(pollfd* descriptors, nfds_t count, const timespec* timeout, const sigset_t* mask) {
  return wait_with_mask(mask, [&] { return next::ppoll(descriptors, count, timeout, mask); });
}

GYRE_EXPORT int __ppoll_chk(pollfd* descriptors, nfds_t count, const timespec* timeout, const sigset_t* mask,
                            size_t room) {
  return wait_with_mask(mask, [&] { return next::__ppoll_chk(descriptors, count, timeout, mask, room); });
}

GYRE_EXPORT int pselect(int count, fd_set* reads, fd_set* writes, fd_set* errors, const timespec* timeout,
                        const sigset_t* mask) {
  return wait_with_mask(mask, [&] { return next::pselect(count, reads, writes, errors, timeout, mask); });
}

GYRE_EXPORT int epoll_pwait(int epoll, epoll_event* events, int room, int timeout, const sigset_t* mask) {
  return wait_with_mask(mask, [&] { return next::epoll_pwait(epoll, events, room, timeout, mask); });
}

GYRE_EXPORT int epoll_pwait2(int epoll, epoll_event* events, int room, const timespec* timeout,
                             const sigset_t* mask) {
  return wait_with_mask(mask, [&] {
    if (next::epoll_pwait2.exists()) return next::epoll_pwait2(epoll, events, room, timeout, mask);
    return static_cast<int>(
        next::syscall(SYS_epoll_pwait2, epoll, events, room, timeout, mask, sizeof(gyre::SignalMask)));
  });
}
