// Allows itself only the system calls that it makes; any other kills it. A profiler's handler or exit
// code dies of its first call, and where the host expects no signal even the handler's return is fatal.
#include "filter.h"

static const int computing[] = {SYS_exit_group};
static const int serving[] = {SYS_read,      SYS_write, SYS_brk,          SYS_mmap,           SYS_munmap,
                              SYS_getrandom, SYS_futex, SYS_rt_sigreturn, SYS_rt_sigprocmask, SYS_exit_group};

static void only_compute(void) {
  host_work(20 * MS);
  install_by_syscall(FILTER_ALLOWING(computing), 0);
  host_work(100 * MS);
}

// The kernel refuses strict mode after a filter, but the profiler has to consider it first.
static void try_strict_mode(void) {
  static const int trying[] = {SYS_prctl, SYS_exit_group};
  install_by_prctl(FILTER_ALLOWING(trying));
  MUST(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == -1 && errno == EINVAL);
}

static void break_the_rule(void) {
  install_by_prctl(FILTER_ALLOWING(computing));
  syscall(SYS_getppid);
}

// A profiler that has taken SIGURG over must tell the kernel to ignore it for the new program, if it may.
static void exec_without_sigaction(void) {
  static const int forbidden[] = {SYS_rt_sigaction};
  MUST(signal(SIGURG, SIG_IGN) != SIG_ERR);
  install_by_prctl(FILTER_REFUSING(forbidden, SECCOMP_RET_KILL_PROCESS));
  MUST(execle("/bin/true", "true", NULL, (char*[]){NULL}) == 0);
}

int main(void) {
  host_in_child(exec_without_sigaction, "exec where sigaction is forbidden");
  host_limit(RLIMIT_CORE, 0);
  host_work(100 * MS);
  host_alloc();
  host_in_child(only_compute, "child that only computes");
  host_in_child(try_strict_mode, "child that tries strict mode");
  pid_t child = fork();
  if (child == 0) break_the_rule();
  host_reap(child, W_EXITCODE(0, SIGSYS), "child that breaks its rule");

  install_by_prctl(FILTER_ALLOWING(serving));
  host_work(250 * MS);
  host_mask(SIG_BLOCK, SIGURG);
  CHECK(host_is_blocked(SIGURG), "the mask was not kept");
  return host_ok();
}
