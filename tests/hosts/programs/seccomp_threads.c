// Puts an allowlist on all of its threads at once while they run, then starts and ends more of them.
// Threads that never asked for a filter are under it in the middle of a sample.
#include <stdatomic.h>

#include "filter.h"

static const int threading[] = {
    SYS_write,    SYS_brk,   SYS_mmap,       SYS_munmap,         SYS_mprotect,
    SYS_madvise,  SYS_futex, SYS_clone,      SYS_clone3,         SYS_set_robust_list,
    SYS_rseq,     SYS_exit,  SYS_exit_group, SYS_rt_sigprocmask, SYS_rt_sigreturn,
    SYS_getrandom};
static atomic_bool stop;
static pthread_barrier_t started;

static void* spin(void* unused) {
  pthread_barrier_wait(&started);
  while (!stop) host_work(MS);
  return unused;
}

int main(void) {
  // glibc reads files when a thread first allocates and when its heap first shrinks.
  host_join(host_thread(host_worker, NULL, 0));
  pthread_barrier_init(&started, NULL, 3);
  pthread_t first = host_thread(spin, NULL, 0), second = host_thread(spin, NULL, 0);
  pthread_barrier_wait(&started);
  host_work(50 * MS);

  install_by_syscall(FILTER_ALLOWING(threading), SECCOMP_FILTER_FLAG_TSYNC);
  host_work(50 * MS);
  stop = 1;
  host_join(first);
  host_join(second);
  for (int i = 0; i < 3; i++) host_join(host_thread(host_worker, NULL, 0));
  return host_ok();
}
