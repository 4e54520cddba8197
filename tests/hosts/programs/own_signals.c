// Sends itself every signal it can catch, first open and then blocked. Whichever
// signal a profiler borrows, the host's own must still arrive: exactly once, with
// its value, and not before the host unblocks it.
#include "host.h"

static volatile sig_atomic_t calls, last_number, last_value;

static void on_signal(int number, siginfo_t* info, void* context) {
  (void)context;
  calls++;
  last_number = number;
  last_value = info->si_code == SI_QUEUE ? info->si_value.sival_int : -1;
}

static void expect_once(int number, int value) {
  CHECK(calls == 1 && last_number == number, "signal %d: %d handler calls, the last for signal %d", number,
        calls, last_number);
  CHECK(last_value == value, "signal %d lost its value", number);
  calls = 0;
}

static void round_trip(int number) {
  struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO}, old;
  MUST(sigaction(number, &action, &old) == 0);
  MUST(sigqueue(getpid(), number, (union sigval){.sival_int = 100 + number}) == 0);
  expect_once(number, 100 + number);

  sigset_t one, pending;
  sigemptyset(&one);
  sigaddset(&one, number);
  MUST(sigprocmask(SIG_BLOCK, &one, NULL) == 0);
  MUST(sigqueue(getpid(), number, (union sigval){.sival_int = 200 + number}) == 0);
  host_work(8 * MS);
  CHECK(calls == 0, "signal %d arrived while signal %d was blocked", last_number, number);
  MUST(sigpending(&pending) == 0);
  CHECK(sigismember(&pending, number), "signal %d is not pending", number);
  MUST(sigprocmask(SIG_UNBLOCK, &one, NULL) == 0);
  expect_once(number, 200 + number);
  MUST(sigaction(number, &old, NULL) == 0);
}

int main(void) {
  sigset_t none;
  sigemptyset(&none);
  MUST(sigprocmask(SIG_SETMASK, &none, NULL) == 0);
  for (int number = 1; number < NSIG; number++) {
    int reserved = number == SIGKILL || number == SIGSTOP || (number > SIGSYS && number < SIGRTMIN);
    if (!reserved) round_trip(number);
  }
  return host_ok();
}
