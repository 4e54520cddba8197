// An allocator that is not glibc's, for LD_PRELOAD. It never reuses memory, and never clears it.
#include <stdatomic.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>

enum { kPoolSize = 64 << 20, kAlignment = 16 };

static char* pool;
static atomic_size_t used;

void* malloc(size_t size) {
  if (pool == NULL) pool = mmap(NULL, kPoolSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return pool + atomic_fetch_add(&used, (size / kAlignment + 1) * kAlignment);
}

void* calloc(size_t count, size_t size) { return malloc(count * size); }

void* realloc(void* old, size_t size) {
  return old == NULL ? malloc(size) : memmove(malloc(size), old, size);
}

void free(void* block) { (void)block; }
