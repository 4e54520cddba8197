// The main thread calls pthread_exit and the process ends when its last thread
// returns. A profiler thread keeps the process alive for ever, and with the main
// thread gone /proc/self/maps reads as empty, so the profile has no symbols.
#include "host.h"

static pthread_t main_thread;
static int finished;

static void at_exit(void) {
  CHECK(finished, "the process began to exit before its worker was done");
  host_ok();
}

static void* worker(void* unused) {
  host_join(main_thread);
  host_work(500 * MS);
  finished = 1;
  return unused;
}

int main(void) {
  main_thread = pthread_self();
  MUST(atexit(at_exit) == 0);
  MUST(pthread_detach(host_thread(worker, NULL, 0)) == 0);
  pthread_exit(NULL);
}
