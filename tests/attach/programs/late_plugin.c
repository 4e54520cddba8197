// Makes a thread as soon as it is loaded.
#include <gyre/gyre.h>

#include "tests/hosts/programs/host.h"

static pthread_t thread;

static void* work(void* unused) {
  pthread_setname_np(pthread_self(), "plugin");
  host_work(100 * MS);
  return unused;
}

__attribute__((constructor)) static void begin(void) { thread = host_thread(work, NULL, 0); }

void finish(void) {
  host_join(thread);
  gyre_marker("from the plugin", "");
}
