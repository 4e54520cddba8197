// Takes two signals at once, of which only one asks for the alternate stack; computes in a handler on a
// small stack that it set with syscall(); and waits in a handler with a mask that opens every signal.
#include <poll.h>
#include <sys/syscall.h>

#include "host.h"

static stack_t own;
static volatile sig_atomic_t handled;

static int is_on_own_stack(const char* frame) {
  return frame >= (char*)own.ss_sp && frame < (char*)own.ss_sp + own.ss_size;
}

static void on_first(int signal) {
  CHECK(is_on_own_stack((char*)&signal), "the handler is not on the host's alternate stack");
  host_work(100 * MS);
  handled++;
}

// It comes on top of the first, and so on the same stack.
static void on_second(int signal) {
  CHECK(is_on_own_stack((char*)&signal), "the nested handler is on a stack that the host does not know");
  handled++;
}

static void on_third(int signal) {
  sigset_t none;
  sigemptyset(&none);
  host_work(20 * MS);
  CHECK(ppoll(NULL, 0, &(struct timespec){0, 1000000}, &none) == 0, "ppoll in the handler of %d: %m", signal);
}

int main(void) {
  own.ss_size = (2 * least_signal_stack() + 2 * KIB + PAGE - 1) / PAGE * PAGE;
  own.ss_sp = host_map_guarded(own.ss_size);
  MUST(syscall(SYS_sigaltstack, &own, NULL) == 0);
  MUST(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_first, .sa_flags = SA_ONSTACK}, NULL) == 0);
  MUST(sigaction(SIGUSR2, &(struct sigaction){.sa_handler = on_second}, NULL) == 0);
  sigset_t both = host_set_of(SIGUSR1);
  sigaddset(&both, SIGUSR2);
  MUST(sigprocmask(SIG_BLOCK, &both, NULL) == 0 && raise(SIGUSR1) == 0 && raise(SIGUSR2) == 0);
  MUST(sigprocmask(SIG_UNBLOCK, &both, NULL) == 0);
  CHECK(handled == 2, "%d of two handlers ran", handled);

  struct sigaction all_blocked = {.sa_handler = on_third};
  sigfillset(&all_blocked.sa_mask);
  MUST(sigaction(SIGHUP, &all_blocked, NULL) == 0);
  for (int round = 0; round < 5; round++) MUST(raise(SIGHUP) == 0);
  host_work(200 * MS);
  return host_ok();
}
