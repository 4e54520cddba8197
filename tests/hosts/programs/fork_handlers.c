// Links a library whose fork handler starts a thread. A profiler whose own handler runs later takes
// that thread for one of the parent's, and gives its state to the next.
#include "host.h"

int plugin_finish_helper(void);

static void* work(void* token) {
  host_work(20 * MS);
  return token;
}

static void in_child(void) {
  CHECK(host_join(host_thread(work, &in_child, 0)) == &in_child, "the thread ran the wrong function");
  CHECK(plugin_finish_helper(), "the library's thread ran the wrong function");
}

int main(void) {
  for (int round = 0; round < 20; round++) host_in_child(in_child, "child");
  return host_ok();
}
