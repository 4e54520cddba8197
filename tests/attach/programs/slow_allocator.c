// Spends nearly all its time inside an allocator of its own, which it reaches by a tail call and which must
// not be entered twice. Runs until SIGUSR1.
#include "tests/hosts/programs/host.h"

#ifndef USES_LIBRARY
static volatile int is_inside;

extern void* __libc_malloc(size_t size);

NOINLINE void* allocate(size_t size) {
  if (is_inside++) abort();
  host_work(190);
  --is_inside;
  return __libc_malloc(size);
}

NOINLINE void* malloc(size_t size) { return allocate(size); }
#endif

#ifndef IS_LIBRARY
static volatile sig_atomic_t is_over;

static void end(int signal) { is_over = signal; }

int main(void) {
  signal(SIGUSR1, end);
  MUST(write(STDOUT_FILENO, "ready\n", 6) == 6);
  while (!is_over) {
    free(malloc(1));
    host_work(10);
  }
  return 0;
}
#endif
