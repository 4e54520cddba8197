// Installs an alternate signal stack just big enough for its own handler,
// computes outside and inside that handler, then removes and unmaps the stack.
// Sampling on that stack overflows it; the profiler's own one must not show.
#include "host.h"

static volatile sig_atomic_t ran_on_altstack;
static stack_t own;

static void on_timer(int signal) {
  char *frame = (char*)&signal, *base = own.ss_sp;
  ran_on_altstack = frame >= base && frame < base + own.ss_size;
  host_work(150 * MS);
}

int main(void) {
  stack_t seen;
  own.ss_size = (least_signal_stack() + KIB + PAGE - 1) / PAGE * PAGE;
  own.ss_sp = host_map_guarded(own.ss_size);
  MUST(sigaltstack(&own, &seen) == 0);
  CHECK(seen.ss_flags == SS_DISABLE, "an alternate stack was already installed");
  host_work(200 * MS);

  timer_t timer;
  struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1};
  struct sigaction action = {.sa_handler = on_timer, .sa_flags = SA_ONSTACK};
  MUST(sigaction(SIGUSR1, &action, NULL) == 0);
  MUST(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
  MUST(timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, 1000000}}, NULL) == 0);
  for (int i = 0; i < 1000 && !ran_on_altstack; i++) host_work(MS);
  CHECK(ran_on_altstack, "the handler did not run on the host's alternate stack");

  MUST(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, &seen) == 0);
  CHECK(seen.ss_sp == own.ss_sp && seen.ss_size == own.ss_size, "the alternate stack was replaced");
  host_unmap_guarded(own.ss_sp, own.ss_size);
  host_work(150 * MS);
  return host_ok();
}
