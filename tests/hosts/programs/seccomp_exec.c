// Starts a program under a filter that kills on debugging calls, as a service manager does. The new
// image never sees the filter being installed, and dies if the profiler tries such a call in it.
#include "filter.h"

static const int debugging[] = {SYS_perf_event_open, SYS_ptrace, SYS_process_vm_readv, SYS_pidfd_getfd,
                                SYS_bpf};

static void work(void) { host_work(100 * MS); }

int main(int argc, char** argv) {
  (void)argv;
  if (argc == 1) {
    install_by_prctl(FILTER_REFUSING(debugging, SECCOMP_RET_KILL_PROCESS));
    host_exec_self("confined");
  }
  host_work(300 * MS);
  host_join(host_thread(host_worker, NULL, 0));
  host_in_child(work, "child under the filter");
  return host_ok();
}
