// Makes the system calls that it has no use for fail, or trap, and then computes, starts a thread and
// forks. A profiler must take each refusal calmly, and a trap of its making must not reach the host.
#include "filter.h"

#ifdef SYS_readlink
#define READ_LINK SYS_readlink
#else
#define READ_LINK SYS_readlinkat
#endif

static const int unused_calls[] = {
    SYS_perf_event_open, SYS_timer_create, SYS_timer_settime, SYS_timer_delete, SYS_sigaltstack,
    SYS_memfd_create,    SYS_socket,       SYS_connect,       SYS_sendmsg,      SYS_openat,
    READ_LINK,           SYS_prctl,        SYS_ioctl,         SYS_fcntl,        SYS_process_vm_readv,
    SYS_execve,          SYS_getppid};
static volatile sig_atomic_t traps;

static void on_trap(int signal) { traps += signal == SIGSYS; }

static void work(void) { host_worker(NULL); }

static void carry_on(void) {
  host_work(100 * MS);
  host_join(host_thread(host_worker, NULL, 0));
  host_in_child(work, "child under the filter");
}

static void with_traps(void) {
  MUST(signal(SIGSYS, on_trap) != SIG_ERR);
  install_by_syscall(FILTER_REFUSING(unused_calls, SECCOMP_RET_TRAP), 0);
  carry_on();
  syscall(SYS_getppid);
  CHECK(traps == 1, "%d calls were trapped, of which the host made one", traps);
}

int main(void) {
  host_worker(NULL);
  host_in_child(with_traps, "child that traps");
  install_by_prctl(FILTER_REFUSING(unused_calls, SECCOMP_RET_ERRNO | EPERM));
  carry_on();
  CHECK(syscall(SYS_getppid) == -1 && errno == EPERM, "the filter is not in force");
  return host_ok();
}
