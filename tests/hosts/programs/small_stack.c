// Runs threads on 16 KiB stacks and uses all but about 3 KiB of each.
// A signal frame plus an unwinder does not fit in the rest, and large
// thread-local data in the profiler is carved out of the same 16 KiB.
#include "host.h"

static void* worker(void* unused) {
#ifdef __aarch64__
  volatile char buffer[119 * KIB];  // of the 128 that glibc insists on: see docs/aarch64.md
#else
  volatile char buffer[9 * KIB];
#endif
  for (int i = 0; i < COUNT(buffer); i++) buffer[i] = (char)i;
  host_work(125 * MS);
  for (int i = 0; i < COUNT(buffer); i++) CHECK(buffer[i] == (char)i, "stack byte %d changed", i);
  host_alloc();
  return unused;
}

int main(void) {
  pthread_t threads[4];
  host_alloc();  // binds malloc and free here: lazy binding needs stack too
  for (int i = 0; i < COUNT(threads); i++) threads[i] = host_thread(worker, NULL, 16 * KIB);
  for (int i = 0; i < COUNT(threads); i++) host_join(threads[i]);
  return host_ok();
}
