// Exits while one thread waits for every signal with sigwait and another with a signalfd, as daemons do.
// A signal that a profiler sends to stop them would arrive as the host's own.
#include <sys/signalfd.h>

#include "host.h"

static sigset_t all;

static void* by_sigwait(void* unused) {
  int signal = 0;
  sigwait(&all, &signal);
  host_fail("sigwait got signal %d (%p)", signal, unused);
}

static void* by_signalfd(void* queue) {
  struct signalfd_siginfo info = {0};
  const ssize_t size = read(*(int*)queue, &info, sizeof info);
  host_fail("a signalfd gave %zd bytes, for signal %u", size, info.ssi_signo);
}

int main(void) {
  static int queue;
  sigfillset(&all);
  MUST(sigprocmask(SIG_BLOCK, &all, NULL) == 0 && (queue = signalfd(-1, &all, 0)) >= 0);
  host_thread(by_sigwait, NULL, 0);
  host_thread(by_signalfd, &queue, 0);
  host_work(400 * MS);
  return host_ok();
}
