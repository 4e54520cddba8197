// A C program whose threads throw, and finally pthread_exit, in a C++ plugin.
// Samples land inside the exception unwinder, and a preloaded libunwind that
// exports _Unwind_* takes over from libgcc_s: a crash or skipped destructors.
#include "host.h"

#include <dlfcn.h>

enum { DEPTH = 8 };

static void (*plugin_throw)(int, int*);
static void (*plugin_exit_thread)(int, int*);

static void* thrower(void* destroyed_at_exit) {
  for (int round = 0; round < 4000; round++) {
    int destroyed = 0;
    plugin_throw(DEPTH, &destroyed);
    CHECK(destroyed == DEPTH, "a throw ran %d of %d destructors", destroyed, DEPTH);
    host_work(60);
  }
  plugin_exit_thread(DEPTH, destroyed_at_exit);
  host_fail("pthread_exit returned");
}

int main(void) {
  void* library = dlopen(host_sibling("plugin_throw.so"), RTLD_NOW);
  CHECK(library != NULL, "dlopen: %s", dlerror());
  plugin_throw = dlsym(library, "plugin_throw");
  plugin_exit_thread = dlsym(library, "plugin_exit_thread");

  pthread_t threads[2];
  int destroyed[2] = {0, 0};
  for (int i = 0; i < 2; i++) threads[i] = host_thread(thrower, &destroyed[i], 0);
  for (int i = 0; i < 2; i++) {
    host_join(threads[i]);
    CHECK(destroyed[i] == DEPTH, "pthread_exit ran %d of %d destructors", destroyed[i], DEPTH);
  }
  return host_ok();
}
