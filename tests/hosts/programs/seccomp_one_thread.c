// Confines one thread, which must change nothing for the others; and then runs system() under a filter
// that kills for sockets, which glibc starts without a call that a profiler can wrap.
#include "filter.h"

static const int signal_calls[] = {SYS_rt_sigprocmask, SYS_sigaltstack, SYS_futex};
static const int network_calls[] = {SYS_socket, SYS_connect};
static volatile int confined;

static void* confine(void* unused) {
  install_by_prctl(FILTER_REFUSING(signal_calls, SECCOMP_RET_ERRNO | EPERM));
  confined = 1;
  while (confined) pause();
  return unused;
}

static void run_shell(void) {
  install_by_prctl(FILTER_REFUSING(network_calls, SECCOMP_RET_KILL_PROCESS));
  const int status = system("exit 3");
  CHECK(status == W_EXITCODE(3, 0), "system() gave status %#x", status);
}

int main(void) {
  host_worker(NULL);
  host_in_child(run_shell, "child that runs a shell");
  host_thread(confine, NULL, 0);
  while (!confined) host_work(MS);

  sigset_t all, before;
  stack_t stack;
  sigfillset(&all);
  host_mask(SIG_BLOCK, SIGTERM);
  MUST(sigprocmask(SIG_BLOCK, &all, &before) == 0 && sigprocmask(SIG_SETMASK, &before, NULL) == 0);
  CHECK(host_is_blocked(SIGTERM), "the mask was not restored");
  MUST(sigaltstack(NULL, &stack) == 0);
  host_work(300 * MS);
  return host_ok();
}
