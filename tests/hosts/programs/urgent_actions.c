// Handles SIGURG with each flag of sigaction. A profiler that owns the real handler has to act them
// out: one-shot handlers, masks, the choice of stack, restarted calls, and a jump out of the handler.
#include <setjmp.h>

#include "host.h"

static volatile sig_atomic_t calls, urgent_blocked, other_blocked, on_alternate, jump;
static sigjmp_buf recovery;
static pthread_t main_thread;
static int channel[2];

static void on_urgent(int signal) {
  stack_t stack;
  MUST(sigaltstack(NULL, &stack) == 0);
  on_alternate = stack.ss_flags == SS_ONSTACK;
  urgent_blocked = host_is_blocked(signal);
  other_blocked = host_is_blocked(SIGUSR1);
  calls++;
  if (jump) siglongjmp(recovery, 1);
}

static void handle(int flags) {
  struct sigaction action = {.sa_handler = on_urgent, .sa_flags = flags}, seen;
  if (flags == 0) action.sa_mask = host_set_of(SIGUSR1);
  MUST(sigaction(SIGURG, &action, NULL) == 0);
  calls = 0;
  host_work(40 * MS);
  CHECK(calls == 0, "flags %#x: the handler ran for a signal that was not the host's", flags);
  MUST(sigaction(SIGURG, NULL, &seen) == 0);
  const int known = SA_RESETHAND | SA_NODEFER | SA_ONSTACK | SA_RESTART | SA_SIGINFO;
  CHECK(seen.sa_handler == on_urgent && (seen.sa_flags & known) == flags, "flags %#x do not read back",
        flags);
}

static NOINLINE void raise_with(int flags) {
  handle(flags);
  if (sigsetjmp(recovery, 1) == 0) MUST(raise(SIGURG) == 0);
  CHECK(calls == 1, "flags %#x: %d calls", flags, calls);
  CHECK(urgent_blocked == !(flags & SA_NODEFER), "flags %#x: SIGURG's own mask is wrong", flags);
  CHECK(other_blocked == (flags == 0), "flags %#x: sa_mask was not followed", flags);
  CHECK(on_alternate == !!(flags & SA_ONSTACK), "flags %#x: the handler ran on the wrong stack", flags);
  CHECK(!host_is_blocked(SIGURG), "flags %#x: SIGURG stayed blocked", flags);
}

static void* interrupt_then_write(void* unused) {
  for (int i = 0; i < 20; i++) {
    usleep(2 * MS);
    MUST(pthread_kill(main_thread, SIGURG) == 0);
  }
  MUST(write(channel[1], "x", 1) == 1);
  return unused;
}

static ssize_t read_under_signals(int flags) {
  char byte;
  handle(flags);
  MUST(pipe(channel) == 0);
  pthread_t thread = host_thread(interrupt_then_write, NULL, 0);
  ssize_t count = read(channel[0], &byte, 1);
  host_join(thread);
  return count;
}

int main(void) {
  main_thread = pthread_self();
  MUST(sigaltstack(&(stack_t){.ss_sp = host_map_guarded(64 * KIB), .ss_size = 64 * KIB}, NULL) == 0);
  raise_with(0);
  raise_with(SA_NODEFER);
  raise_with(SA_ONSTACK);
  raise_with(SA_RESETHAND);
  CHECK(host_disposition(SIGURG) == SIG_DFL, "the one-shot handler is still there");
  CHECK(raise(SIGURG) == 0 && calls == 1, "the one-shot handler ran twice");
  jump = 1;
  raise_with(0);
  raise_with(0);
  jump = 0;

  CHECK(read_under_signals(SA_RESTART) == 1, "read was not restarted");
  // A loaded machine may send every signal before the read begins.
  int tries = 0;
  while (read_under_signals(0) != -1) CHECK(++tries < 10, "read was restarted without SA_RESTART");
  return host_ok();
}
