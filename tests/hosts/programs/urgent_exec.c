// Runs a program without the profiler from a handler, where every signal is blocked. Signals that are pending
// survive an exec, so one that a profiler's clock has sent would be the new program's to explain.
#include "host.h"

static void on_signal(int signal) {
  (void)signal;
  host_work(10 * MS);
  char* const nothing[] = {NULL};
  execle("/proc/self/exe", "host_urgent_exec", "new", (char*)NULL, nothing);
  host_fail("exec: %m");
}

int main(int argc, char** argv) {
  if (argc > 1) {
    CHECK(host_is_blocked(SIGURG) && !host_is_pending(SIGURG), "the %s program has a SIGURG", argv[1]);
    return host_ok();
  }
  struct sigaction action = {.sa_handler = on_signal};
  MUST(sigfillset(&action.sa_mask) == 0 && sigaction(SIGUSR1, &action, NULL) == 0);
  host_work(400 * MS);
  host_alloc();
  return raise(SIGUSR1);
}
