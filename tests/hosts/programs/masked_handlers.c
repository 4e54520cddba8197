// Does all its work in handlers that mask every signal. A profiler that opens its own signal there must still
// hold the host's back, show the mask that the host has set, and notice each way in which the handler ends.
#include <setjmp.h>

#include "host.h"

static volatile sig_atomic_t urgent_calls, resizes;
static void (*volatile in_handler)(void);
static sigjmp_buf recovery;

static void on_urgent(int signal) { urgent_calls += signal == SIGURG; }
static void on_resize(int signal) { resizes += signal == SIGWINCH; }

static void on_signal(int signal) {
  host_work(10 * MS);
  CHECK(host_is_blocked(signal) && host_is_blocked(SIGURG) && host_is_blocked(SIGWINCH),
        "the mask is not full");
  in_handler();
}

static void nothing(void) {}
static void jump_out(void) { siglongjmp(recovery, 1); }

static void send_signals(void) {
  const int before = urgent_calls + resizes;
  MUST(raise(SIGURG) == 0 && kill(getpid(), SIGWINCH) == 0);
  host_work(10 * MS);
  CHECK(urgent_calls + resizes == before && host_is_pending(SIGURG), "a masked signal got through");
}

static void nest(void) {
  in_handler = nothing;
  host_mask(SIG_UNBLOCK, SIGUSR1);
  MUST(raise(SIGUSR1) == 0);
  send_signals();
}

static void keep_only_urgent(void) {
  const sigset_t urgent = host_set_of(SIGURG);
  MUST(sigprocmask(SIG_SETMASK, &urgent, NULL) == 0);
  CHECK(host_is_blocked(SIGURG) && !host_is_blocked(SIGWINCH), "the handler could not set its mask");
}

static void expect_urgent_blocked(void) { CHECK(host_is_blocked(SIGURG), "a child has lost the mask"); }
static void fork_child(void) { host_in_child(expect_urgent_blocked, "child of a handler"); }

static NOINLINE void run(void (*part)(void), int signals, const char* name) {
  const int was_blocked = host_is_blocked(SIGURG);
  urgent_calls = resizes = 0;
  in_handler = part;
  if (sigsetjmp(recovery, 1) == 0) MUST(raise(SIGUSR1) == 0);
  CHECK(host_is_blocked(SIGURG) == was_blocked && !host_is_blocked(SIGWINCH), "%s: the mask has changed",
        name);
  CHECK(urgent_calls == (was_blocked ? 0 : signals), "%s: SIGURG came %d times", name, urgent_calls);
  host_mask(SIG_UNBLOCK, SIGURG);
  CHECK(urgent_calls == signals && resizes == signals, "%s: %d and %d signals", name, urgent_calls, resizes);
}

static void run_in_wait(void) {
  sigset_t all, none, before;
  MUST(sigfillset(&all) == 0 && sigemptyset(&none) == 0 && sigprocmask(SIG_SETMASK, &all, &before) == 0);
  urgent_calls = 0;
  in_handler = send_signals;
  MUST(raise(SIGUSR1) == 0 && sigsuspend(&none) == -1);
  CHECK(urgent_calls == 0 && host_is_blocked(SIGURG), "the wait has opened SIGURG for good");
  MUST(sigprocmask(SIG_SETMASK, &before, NULL) == 0);
  CHECK(urgent_calls == 1 && !host_is_blocked(SIGURG), "SIGURG came %d times after the wait", urgent_calls);
}

int main(void) {
  static void (*const parts[])(void) = {nothing, jump_out, keep_only_urgent, fork_child, send_signals, nest};
  static const char* const names[] = {"return", "jump", "own mask", "fork", "signals", "nested"};
  MUST(sigaltstack(&(stack_t){.ss_sp = host_map_guarded(64 * KIB), .ss_size = 64 * KIB}, NULL) == 0);
  MUST(signal(SIGURG, on_urgent) != SIG_ERR && signal(SIGWINCH, on_resize) != SIG_ERR);
  for (int round = 0; round < 4; round++) {
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = round < 2 ? 0 : SA_ONSTACK};
    MUST(sigfillset(&action.sa_mask) == 0 && sigaction(SIGUSR1, &action, NULL) == 0);
    for (int i = 0; i < COUNT(parts); i++) {
      if (round % 2 == 1) host_mask(SIG_BLOCK, SIGURG);
      run(parts[i], parts[i] == send_signals || parts[i] == nest, names[i]);
    }
    run_in_wait();
  }
  return host_ok();
}
