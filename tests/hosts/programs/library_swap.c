// Loads and unloads two libraries in turn, normally at the same address, then
// loads one through its own RUNPATH. Stale unwind rules read the wrong memory,
// a pinned library keeps old state, and a dlopen wrapper loses the RUNPATH.
#include "host.h"

#include <dlfcn.h>

static void run_once(const char* name) {
  void* library = dlopen(name, RTLD_NOW);
  CHECK(library != NULL, "dlopen: %s", dlerror());
  int (*run)(void (*)(long), long) = dlsym(library, "plugin_run");
  MUST(run != NULL);
  int calls = run(host_work, 12 * MS);
  CHECK(calls == 1, "a freshly loaded library counts %d calls", calls);
  MUST(dlclose(library) == 0);
  CHECK(dlopen(name, RTLD_NOW | RTLD_NOLOAD) == NULL, "library still loaded after dlclose");
}

int main(void) {
  for (int round = 0; round < 20; round++) {
    run_once(host_sibling("plugin_frame_large.so"));
    run_once(host_sibling("plugin_frame_small.so"));
  }
  run_once("plugin_frame_small.so");
  return host_ok();
}
