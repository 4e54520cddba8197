// Forks while two other threads allocate; each child allocates, computes and
// calls exit(). A profiler lock copied in the locked state hangs the child, and
// the child's exit handlers can wait for a missing thread or spoil the profile.
#include "host.h"

#include <stdatomic.h>

static atomic_bool stop;
static atomic_int budget;

static void* allocator(void* unused) {
  while (!stop) {
    if (atomic_fetch_sub(&budget, 1) > 0) {
      host_alloc();
    } else {
      usleep(200);
    }
  }
  return unused;
}

int main(void) {
  pthread_t first = host_thread(allocator, NULL, 0);
  pthread_t second = host_thread(allocator, NULL, 0);
  for (int round = 0; round < 40; round++) {
    host_work(8 * MS);
    budget = 40;
    while (budget == 40) sched_yield();  // fork while the allocators are busy
    pid_t child = fork();
    if (child == 0) {
      host_alloc();
      host_work(4 * MS);
      exit(7);
    }
    host_reap(child, W_EXITCODE(7, 0), "forked child");
  }
  stop = 1;
  host_join(first);
  host_join(second);
  return host_ok();
}
