// Starts a program under a filter that kills on debugging calls and io_uring, as a service manager does. The
// new image never sees the filter being installed, and dies if the profiler tries such a call in it.
#include "filter.h"

static const int debugging[] = {SYS_perf_event_open, SYS_ptrace, SYS_process_vm_readv,
                                SYS_pidfd_getfd,     SYS_bpf,    SYS_io_uring_enter};

static void work(void) { host_work(100 * MS); }

// Read as io_uring_enter, these arguments and the result 0 are those of a wait that a signal has cut short.
static void make_calls_like_ring_waits(void) {
  const int file = memfd_create("empty", 0);
  for (const clock_t end = clock() + CLOCKS_PER_SEC / 8; clock() < end;) {
    for (int i = 0; i < 1000; i++) MUST(syscall(SYS_lseek, (long)file, 0L, (long)SEEK_CUR, 1L, 0L, 0L) == 0);
  }
}

int main(int argc, char** argv) {
  (void)argv;
  if (argc == 1) {
    install_by_prctl(FILTER_REFUSING(debugging, SECCOMP_RET_KILL_PROCESS));
    host_exec_self("confined");
  }
  host_work(300 * MS);
  make_calls_like_ring_waits();
  host_join(host_thread(host_worker, NULL, 0));
  host_in_child(work, "child under the filter");
  return host_ok();
}
