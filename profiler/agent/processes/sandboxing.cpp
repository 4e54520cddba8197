#include "profiler/agent/processes/sandboxing.h"

#include <linux/futex.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>

#include "platform/signal_safe/clock.h"
#include "platform/signal_safe/syscall.h"
#include "profiler/agent/connection/environment.h"
#include "profiler/agent/linking/next.h"
#include "profiler/agent/signals/signal_actions.h"
#include "profiler/buffer/arrival.h"

namespace gyre::agent {

GYRE_EXPORT buffer::SandboxGate gyre_sandbox_gate;
constinit buffer::SandboxGate gyre_sandbox_gate;

ScopedGatePassage::ScopedGatePassage() {
  // A `gyre record` that is killed leaves the gate shut, so the wait is limited to about a second.
  constexpr int kMostNaps = 1000;
  const timespec nap = clock::to_timespec(clock::kMillisecond);
  ++gyre_sandbox_gate.passing;
  for (int naps = 0; gyre_sandbox_gate.is_shut != 0; ++naps) {
    if (naps == kMostNaps) gyre_sandbox_gate.is_shut = 0;
    sys::call(SYS_futex, &gyre_sandbox_gate.is_shut, FUTEX_WAIT_PRIVATE, 1, &nap);
  }
}

ScopedGatePassage::~ScopedGatePassage() { --gyre_sandbox_gate.passing; }

void ScopedGatePassage::after_fork() { gyre_sandbox_gate.is_shut = gyre_sandbox_gate.passing = 0; }

SandboxEntry::SandboxEntry(const sock_fprog* filter) {
  // Libraries test for seccomp support by passing invalid pointers, so the filter may be unreadable.
  if (filter != nullptr &&
      (sys::probe_page(sys::to_word(filter)) == 0 || filter->len == 0 || filter->len > BPF_MAXINSNS ||
       sys::probe_page(sys::to_word(filter->filter)) == 0)) {
    return;
  }
  const auto remember = [&] {
    return filter == nullptr ? sandbox::remember_strict_mode()
                             : sandbox::remember({filter->filter, filter->len});
  };
  remembered_ = remember();
  // The precise clock is given up if clock_gettime is forbidden. The vDSO may fall back on that system call,
  // and strict mode also forbids reading the CPU's cycle counter.
  if (!sandbox::allows(SYS_clock_gettime, {CLOCK_MONOTONIC})) clock::become_coarse();
  if (!sandbox::allows(SYS_rt_sigreturn)) {
    // No signal handler could return under this filter, so sampling ends here. That takes system calls which
    // the filter may forbid. It is not installed yet, so its copy is withdrawn meanwhile.
    sandbox::withdraw(remembered_);
    give_up_clock_signal();
    remembered_ = remember();
  }
}

void SandboxEntry::cancel() const {
  if (remembered_ >= 0) sandbox::withdraw(remembered_);
}

// An exec by a raw system call passes no wrapper, and most likely passes `environ` on. So the invitation
// there is disabled now, if the filters would kill a new program's library.
void SandboxEntry::confirm() {
  char* const* invitation = find_variable(environ, buffer::Invitation::kVariable);
  if (invitation != nullptr && !sandbox_spares_new_agent()) *const_cast<char**>(invitation) = no_invitation();
}

bool sandbox_spares_new_agent() {
  constexpr long kCalls[] = {
      SYS_clock_getres, SYS_clock_gettime,  SYS_connect,         SYS_fchmod,        SYS_fcntl,
      SYS_ftruncate,    SYS_futex,          SYS_getcwd,          SYS_getpid,        SYS_getppid,
      SYS_getrusage,    SYS_getsockopt,     SYS_gettid,          SYS_kill,          SYS_madvise,
      SYS_memfd_create, SYS_nanosleep,      SYS_prctl,           SYS_pread64,       SYS_prlimit64,
      SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn,    SYS_sendmsg,       SYS_sigaltstack,
      SYS_tgkill,       SYS_timer_create,   SYS_timer_delete,    SYS_timer_settime, SYS_fstat,
      SYS_getpgid,      SYS_rt_sigpending,  SYS_rt_sigtimedwait, SYS_sched_yield};
  return sandbox::survives(SYS_socket, {AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK}) &&
         sandbox::survives(SYS_ioctl, {2, TIOCGPGRP}) &&
         sandbox::survives(SYS_futex, {0, FUTEX_CMP_REQUEUE_PRIVATE}) &&
         std::ranges::all_of(kCalls, [](long call) { return sandbox::survives(call, {}); });
}

}  // namespace gyre::agent
