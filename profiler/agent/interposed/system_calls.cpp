// The wrappers of prctl() and syscall(). Through these a program can install a seccomp filter, name a thread,
// fork or exec without passing any other wrapper. Locks that are not glibc's wake their waiters this way.
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

#include <optional>

#include "platform/cpu/raw_syscall.h"
#include "platform/signal_safe/clock.h"
#include "profiler/agent/linking/next.h"
#include "profiler/agent/processes/exit.h"
#include "profiler/agent/processes/new_program.h"
#include "profiler/agent/processes/sandboxing.h"
#include "profiler/agent/sampling/lock_holding.h"
#include "profiler/agent/signals/interrupted_calls.h"
#include "profiler/agent/startup/startup.h"
#include "profiler/agent/threads/threads.h"

using namespace gyre::agent;
using Arguments = gyre::cpu::SyscallArguments;

namespace {

long forward(long number, const Arguments& a) {
  return next::syscall(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

long enter_sandbox(long number, const Arguments& arguments, bool is_strict) {
  const auto* filter = is_strict ? nullptr : reinterpret_cast<const sock_fprog*>(arguments[2]);
  if (!is_strict && filter == nullptr) return forward(number, arguments);
  std::optional<ScopedGatePassage> passage;
  if (number == SYS_seccomp && (arguments[1] & SECCOMP_FILTER_FLAG_TSYNC) != 0) passage.emplace();
  const SandboxEntry entry(filter);
  const long result = forward(number, arguments);
  result < 0 ? entry.cancel() : SandboxEntry::confirm();
  return result;
}

long control_process(const Arguments& arguments) {
  const auto option = static_cast<int>(arguments[0]);
  if (option == PR_SET_SECCOMP)
    return enter_sandbox(SYS_prctl, arguments, arguments[1] == SECCOMP_MODE_STRICT);
  if (option == PR_SET_TSC && arguments[1] == PR_TSC_SIGSEGV) gyre::clock::become_coarse();
  const long result = forward(SYS_prctl, arguments);
  if (option == PR_SET_NAME && result == 0)
    announce_thread_name(gyre::sys::thread_id(), reinterpret_cast<const char*>(arguments[1]));
  return result;
}

// Whether the call acts like fork(): the child has its own memory and descriptors, and continues on the same
// stack.
bool is_plain_fork(long number, uint64_t first, uint64_t second) {
  constexpr uint64_t kShares = CLONE_VM | CLONE_SETTLS | CLONE_FILES;
  if (number == SYS_clone) return (first & kShares) == 0 && second == 0;
  if (number != SYS_clone3) return number == gyre::cpu::kFork;
  // Programs test for clone3 by passing invalid arguments, so the struct may be unreadable.
  if (second < CLONE_ARGS_SIZE_VER0 || gyre::sys::probe_page(first) != 1 ||
      gyre::sys::probe_page(first + CLONE_ARGS_SIZE_VER0 - 1) != 1) {
    return false;
  }
  const auto& wanted = *reinterpret_cast<const clone_args*>(first);
  return (wanted.flags & kShares) == 0 && wanted.stack == 0;
}

long fork_process(long number, const Arguments& arguments) {
  const bool clears_handlers =
      number == SYS_clone3 &&
      (reinterpret_cast<const clone_args*>(arguments[0])->flags & CLONE_CLEAR_SIGHAND) != 0;
  const long result = forward(number, arguments);
  if (result != 0) return result;
  if (clears_handlers) forget_programs_handlers();
  after_fork();
  return 0;
}

long execute(long number, Arguments arguments) {
  uint64_t& environment = arguments[number == SYS_execve ? 2 : 3];
  if (environment != 0 && gyre::sys::probe_page(environment) == 0) return forward(number, arguments);
  const auto words = reinterpret_cast<Strings>(arguments[number == SYS_execve ? 1 : 2]);
  return replace_program(words, reinterpret_cast<Strings>(environment), [&](Strings inherited) {
    environment = gyre::sys::to_word(inherited);
    return forward(number, arguments);
  });
}

[[gnu::noinline]] long watch(long number, uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e) {
  const Arguments arguments{a, b, c, d, e};
  if (number == SYS_prctl) return control_process(arguments);
  if (number == SYS_seccomp && static_cast<unsigned>(a) <= SECCOMP_SET_MODE_FILTER) {
    return enter_sandbox(number, arguments, static_cast<unsigned>(a) == SECCOMP_SET_MODE_STRICT);
  }
  if (number == SYS_sigaltstack)
    return sigaltstack(reinterpret_cast<const stack_t*>(a), reinterpret_cast<stack_t*>(b));
  if (number == SYS_exit_group) wait_for_file_at_exit();
  if (number == SYS_execve || number == SYS_execveat) return execute(number, arguments);
  return is_plain_fork(number, a, b) ? fork_process(number, arguments) : forward(number, arguments);
}

// The stack is taken after the wake, so that the waiter is not held up by that.
[[gnu::noinline]] long futex(uint64_t word, uint64_t operation, uint64_t c, uint64_t d, uint64_t e,
                             uint64_t f) {
  if (!claim_awaited_wake(word, operation)) return next::syscall(SYS_futex, word, operation, c, d, e, f);
  const int64_t time = gyre::clock::now();
  const long result = next::syscall(SYS_futex, word, operation, c, d, e, f);
  record_wake(word, time, GYRE_THIS_FRAME());
  return result;
}

}  // namespace

// syscall() is variadic, but is defined here with fixed parameters, which the ABI passes in the same way.
// That lets the calls that gyre ignores be tail calls. A vfork child, or a thread on a new stack, could not
// return through a frame of gyre's.
GYRE_EXPORT long gyre_syscall(long, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t,
                              uint64_t) __asm__("syscall");
GYRE_EXPORT long gyre_syscall(long number, uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e,
                              uint64_t f) {
  if (number == SYS_prctl || number == SYS_seccomp || number == SYS_sigaltstack || number == SYS_exit_group ||
      number == SYS_execve || number == SYS_execveat || is_plain_fork(number, a, b)) {
    return watch(number, a, b, c, d, e);
  }
  if (number == SYS_futex) return futex(a, b, c, d, e, f);
  if (number == SYS_io_uring_enter) note_ring_wait(d, e);
  return next::syscall(number, a, b, c, d, e, f);
}

GYRE_EXPORT int gyre_prctl(int, uint64_t, uint64_t, uint64_t, uint64_t) __asm__("prctl");
GYRE_EXPORT int gyre_prctl(int option, uint64_t a, uint64_t b, uint64_t c, uint64_t d) {
  return static_cast<int>(watch(SYS_prctl, option, a, b, c, d));
}
