// Does its work in threads and processes that the C library knows nothing of. They share or copy their
// maker's thread-local data, and no fork handler runs, so a profiler takes them for their maker.
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>

#include "host.h"

enum { STACK = 64 * KIB };

static int work(void* unused) {
  (void)unused;
  host_work(100 * MS);
  return 0;
}

static void run_thread(void) {
  static volatile pid_t tid;
  char* stack = host_map_guarded(STACK);
  const int flags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM |
                    CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID;
  MUST(clone(work, stack + STACK, flags, NULL, &tid, NULL, &tid) > 0);
  for (pid_t seen; (seen = tid) != 0;) {
    long result = syscall(SYS_futex, &tid, FUTEX_WAIT, seen, NULL);
    CHECK(result == 0 || errno == EAGAIN, "waiting for the thread: %m");
  }
  host_unmap_guarded(stack, STACK);
}

static void finish_copy(pid_t child, const char* what) {
  if (child == 0) exit(work(NULL));
  host_reap(child, W_EXITCODE(0, 0), what);
}

int main(void) {
  run_thread();
  run_thread();
  char* stack = host_map_guarded(STACK);
  host_reap(clone(work, stack + STACK, CLONE_VM | SIGCHLD, NULL), W_EXITCODE(0, 0), "child in shared memory");
  finish_copy(host_fork_by_system_call(), "child of the fork system call");
  finish_copy(_Fork(), "child of _Fork");
  return host_ok();
}
