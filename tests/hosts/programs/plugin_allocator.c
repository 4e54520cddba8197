// A replacement malloc with extra entry points of its own, as jemalloc has:
// power-of-two free lists in one arena, behind a lock that reports re-entry.
#include <errno.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ARENA_BITS = 28 };

typedef struct {
  void* base;
  size_t size_class;
} Header;

static _Alignas(16) char arena[1 << ARENA_BITS];
static size_t used;
static void* free_lists[ARENA_BITS + 1];
static pthread_mutex_t mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;

static void die(const char* line) { _exit(write(STDERR_FILENO, line, strlen(line)) < 0 ? 2 : 1); }

static void lock(void) {
  if (pthread_mutex_lock(&mutex) != 0) die("the allocator was re-entered\n");
}

int pool_owns(const void* block) { return (uintptr_t)block - (uintptr_t)arena < sizeof arena; }

void* pool_alloc(size_t alignment, size_t size) {
  if (alignment < sizeof(Header)) alignment = sizeof(Header);
  if (size > sizeof arena / 2 || alignment > sizeof arena / 2) return errno = ENOMEM, NULL;
  size_t size_class = 5;
  while (((size_t)1 << size_class) < size + alignment) size_class++;

  lock();
  void* base = free_lists[size_class];
  if (base != NULL) {
    free_lists[size_class] = *(void**)base;
  } else if (used + ((size_t)1 << size_class) <= sizeof arena) {
    base = arena + used;
    used += (size_t)1 << size_class;
  }
  pthread_mutex_unlock(&mutex);
  if (base == NULL) return errno = ENOMEM, NULL;

  Header* block = (Header*)(((uintptr_t)base + alignment) & -alignment);
  block[-1] = (Header){base, size_class};
  return block;
}

void pool_free(void* block) {
  if (block == NULL) return;
  if (!pool_owns(block)) die("the allocator was handed a foreign pointer\n");
  Header header = ((Header*)block)[-1];
  lock();
  *(void**)header.base = free_lists[header.size_class];
  free_lists[header.size_class] = header.base;
  pthread_mutex_unlock(&mutex);
}

size_t malloc_usable_size(void* block) {
  if (block == NULL) return 0;
  Header header = ((Header*)block)[-1];
  return (char*)header.base + ((size_t)1 << header.size_class) - (char*)block;
}

void* malloc(size_t size) { return pool_alloc(16, size); }
void* memalign(size_t alignment, size_t size) { return pool_alloc(alignment, size); }
void* aligned_alloc(size_t alignment, size_t size) { return pool_alloc(alignment, size); }
void* valloc(size_t size) { return pool_alloc(4096, size); }
void free(void* block) { pool_free(block); }

int posix_memalign(void** result, size_t alignment, size_t size) {
  void* block = pool_alloc(alignment, size);
  if (block == NULL) return ENOMEM;
  *result = block;
  return 0;
}

void* calloc(size_t count, size_t size) {
  size_t bytes;
  if (__builtin_mul_overflow(count, size, &bytes)) return errno = ENOMEM, NULL;
  void* block = pool_alloc(16, bytes);
  return block != NULL ? memset(block, 0, bytes) : NULL;
}

void* realloc(void* old, size_t size) {
  void* block = pool_alloc(16, size);
  if (block == NULL || old == NULL) return block;
  size_t old_size = malloc_usable_size(old);
  memcpy(block, old, old_size < size ? old_size : size);
  pool_free(old);
  return block;
}
