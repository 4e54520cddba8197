// Sets its mask and its alternate stack by system call, behind the C library's back, as Go's runtime
// does. A sample that is held up meanwhile must not surface as the host's signal or break a wait.
#include <poll.h>
#include <sys/syscall.h>

#include "host.h"

static void set_mask(uint64_t mask) {
  MUST(syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask) == 0);
}

static void on_urgent(int signal) { host_fail("signal %d arrived, and the host sent none", signal); }

static void* worker(void* unused) {
  stack_t own = {.ss_sp = host_map_guarded(32 * KIB), .ss_size = 32 * KIB};
  MUST(syscall(SYS_sigaltstack, &own, NULL) == 0);
  for (int round = 0; round < 10; round++) {
    set_mask(~0UL);
    host_work(10 * MS);
    set_mask(0);
    CHECK(poll(NULL, 0, 1) == 0, "poll: %m");
    host_work(10 * MS);
  }
  MUST(syscall(SYS_sigaltstack, &(stack_t){.ss_flags = SS_DISABLE}, NULL) == 0);
  host_unmap_guarded(own.ss_sp, own.ss_size);
  return host_worker(unused);
}

int main(void) {
  MUST(signal(SIGURG, on_urgent) != SIG_ERR);
  host_join(host_thread(worker, NULL, 0));
  worker(NULL);
  return host_ok();
}
