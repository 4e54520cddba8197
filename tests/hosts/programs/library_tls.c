// Loads and unloads libraries with thread-local data while other threads use them and allocate. Each
// change makes __tls_get_addr call malloc and free, so a handler or wrapper that uses it re-enters them.
#include <dlfcn.h>

#include "host.h"

enum { COPIES = 24, ROUNDS = 25, THREADS = 2 };

static int (*counters[COPIES])(void (*)(long), long);
static pthread_barrier_t step;

static void* user(void* unused) {
  for (int round = 0; round < ROUNDS; round++) {
    pthread_barrier_wait(&step);  // loaded
    for (int i = 0; i < 2 * COPIES; i++) {
      int count = counters[i % COPIES](host_work, 150);
      CHECK(count == 1 + i / COPIES, "a fresh thread-local counter reads %d", count);
    }
    pthread_barrier_wait(&step);  // used
    host_alloc();
  }
  return unused;
}

// The loader takes a copy in memory for another library.
static int copy_of_plugin(void) {
  static char bytes[256 * KIB];
  int file = open(host_sibling("plugin_tls.so"), O_RDONLY), copy = memfd_create("plugin", 0);
  ssize_t size = read(file, bytes, sizeof bytes);
  MUST(size > 0 && write(copy, bytes, size) == size && close(file) == 0);
  return copy;
}

int main(void) {
  char paths[COPIES][32];
  for (int i = 0; i < COPIES; i++) snprintf(paths[i], sizeof paths[i], "/proc/self/fd/%d", copy_of_plugin());
  pthread_t threads[THREADS];
  pthread_barrier_init(&step, NULL, THREADS + 1);
  for (int i = 0; i < THREADS; i++) threads[i] = host_thread(user, NULL, 0);

  for (int round = 0; round < ROUNDS; round++) {
    void* libraries[COPIES];
    for (int i = 0; i < COPIES; i++) {
      libraries[i] = i == 0 ? dlmopen(LM_ID_NEWLM, paths[i], RTLD_NOW) : dlopen(paths[i], RTLD_NOW);
      CHECK(libraries[i] != NULL, "dlopen: %s", dlerror());
      counters[i] = dlsym(libraries[i], "plugin_count");
    }
    pthread_barrier_wait(&step);
    pthread_barrier_wait(&step);
    for (int i = 0; i < COPIES; i++) MUST(dlclose(libraries[i]) == 0);
    CHECK(dlerror() == NULL, "dlerror reports a failure that was not the host's");
  }
  for (int i = 0; i < THREADS; i++) host_join(threads[i]);
  return host_ok();
}
