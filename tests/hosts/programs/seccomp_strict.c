// Enters seccomp's strict mode, which leaves it read, write, exit and sigreturn, and takes away the
// time-stamp counter. A sample that so much as reads the clock kills it.
#include "filter.h"

static const int strict[] = {SYS_read, SYS_write, SYS_exit, SYS_rt_sigreturn};

int main(void) {
  host_work(200 * MS);
  host_alloc();
  if (prctl(PR_GET_SECCOMP) == SECCOMP_MODE_FILTER) {
    // A container's filter rules strict mode out. This is the same by other means.
    MUST(prctl(PR_SET_TSC, PR_TSC_SIGSEGV) == 0);
    install_by_prctl(FILTER_ALLOWING(strict));
  } else {
    MUST(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
  }
  host_work(300 * MS);
  syscall(SYS_exit, write(STDOUT_FILENO, "ok\n", 3) == 3 ? 0 : 1);
}
