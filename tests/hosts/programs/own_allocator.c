// Links a replacement malloc and mixes the standard calls with the allocator's
// own. A wrapper that forwards to glibc instead of the next malloc mixes two
// heaps, and allocating from a signal handler re-enters the allocator.
#include "host.h"

int pool_owns(const void* block);
void* pool_alloc(size_t alignment, size_t size);
void pool_free(void* block);

static void* worker(void* unused) {
  for (int round = 0; round < 250; round++) {
    for (int i = 0; i < 200; i++) {
      size_t size = 64 << (i % 8);
      void* blocks[] = {malloc(size), calloc(1, size), aligned_alloc(64, size), strdup("text")};
      for (int j = 0; j < COUNT(blocks); j++) {
        CHECK(pool_owns(blocks[j]), "block %d did not come from the host's allocator", j);
        pool_free(blocks[j]);
      }
      free(realloc(pool_alloc(16, size), 2 * size));
    }
    host_work(MS);
  }
  return unused;
}

int main(void) {
  pthread_t thread = host_thread(worker, NULL, 0);
  worker(NULL);
  host_join(thread);
  return host_ok();
}
