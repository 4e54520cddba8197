// Blocks every signal in every thread and collects them with sigwaitinfo and a
// signalfd; only its own timer's SIGUSR1 may come. Sampling signals reach the
// host as data, or never get through and leave the profile empty.
#include "host.h"

#include <sys/signalfd.h>

static sigset_t all, blocked;

static void* worker(void* unused) {
  host_work(250 * MS);

  sigset_t mask, pending;
  MUST(pthread_sigmask(SIG_BLOCK, NULL, &mask) == 0 && sigpending(&pending) == 0);
  for (int number = 1; number < NSIG; number++) {
    CHECK(sigismember(&mask, number) == sigismember(&blocked, number), "signal %d was unblocked", number);
    CHECK(sigismember(&pending, number) != 1, "signal %d is pending", number);
  }
  return unused;
}

int main(void) {
  sigfillset(&all);
  MUST(pthread_sigmask(SIG_BLOCK, &all, NULL) == 0);
  MUST(pthread_sigmask(SIG_BLOCK, NULL, &blocked) == 0);
  int queue = signalfd(-1, &all, SFD_NONBLOCK);
  MUST(queue >= 0);

  pthread_t thread = host_thread(worker, NULL, 0);
  worker(NULL);
  host_join(thread);
  struct signalfd_siginfo record;
  CHECK(read(queue, &record, sizeof record) == -1, "signalfd delivered signal %u", record.ssi_signo);

  timer_t timer;
  struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1};
  MUST(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
  MUST(timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, 50000000}}, NULL) == 0);
  int number = sigwaitinfo(&all, NULL);
  CHECK(number == SIGUSR1, "sigwaitinfo returned %d", number);
  return host_ok();
}
