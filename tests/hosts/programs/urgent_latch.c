// Is woken as PostgreSQL's processes are: SIGURG is ignored, blocked and read from a signalfd. A profiler
// that then moves to SIGWINCH must keep that out of sight as well: when the terminal is resized, when a jump
// brings back an older mask, when the host comes to use both signals, and after an exec.
#include <poll.h>
#include <setjmp.h>
#include <sys/select.h>
#include <sys/signalfd.h>

#include "host.h"

static int latch;
static sigjmp_buf recovery;
static volatile sig_atomic_t resizes;

static void on_resize(int signal) { resizes += signal == SIGWINCH; }

static void expect_only(int signal, const char* when) {
  struct signalfd_siginfo info;
  CHECK(read(latch, &info, sizeof info) == sizeof info, "%s: signal %d is lost", when, signal);
  CHECK((int)info.ssi_signo == signal && info.ssi_code == SI_USER, "%s: signal %u came, with code %d", when,
        info.ssi_signo, info.ssi_code);
}

static void expect_none(const char* when) {
  struct signalfd_siginfo info;
  CHECK(read(latch, &info, sizeof info) == -1, "%s: a stray signal %u came", when, info.ssi_signo);
}

static void wake_and_work(int signal, const char* when) {
  for (int round = 0; round < 5; round++) {
    MUST(kill(getpid(), signal) == 0);
    host_work(6 * MS);
    expect_only(signal, when);
    host_work(6 * MS);
    expect_none(when);
  }
}

static double seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void sleep_through_resizes(void) {
  const pid_t sleeper = getpid();
  const pid_t terminal = fork();
  while (terminal == 0 && kill(sleeper, SIGWINCH) == 0) usleep(20);  // some come while the last is handled
  if (terminal == 0) _exit(0);
  const double start = seconds();
  CHECK(usleep(30 * MS) == 0, "a resize has ended usleep: %m");
  CHECK(poll(NULL, 0, 30) == 0, "a resize has ended poll: %m");
  CHECK(select(0, NULL, NULL, NULL, &(struct timeval){0, 30 * MS}) == 0, "a resize has ended select: %m");
  CHECK(seconds() - start >= 0.09, "a resize has shortened a sleep");
  MUST(kill(terminal, SIGKILL) == 0);
  host_reap(terminal, SIGKILL, "terminal");
}

static void* work_then_wake(void* unused) {
  host_work(10 * MS);
  MUST(kill(getpid(), SIGURG) == 0);
  host_work(10 * MS);
  return unused;
}

// The signal is blocked in both threads, so it interrupts neither.
static void sleep_through_first_signal(void) {
  const pthread_t waker = host_thread(work_then_wake, NULL, 0);
  CHECK(poll(NULL, 0, 100) == 0, "a blocked signal has ended poll: %m");
  host_join(waker);
  expect_only(SIGURG, "after a sleep");
}

static void jump_to_full_mask(void) {
  sigset_t all;
  MUST(sigfillset(&all) == 0 && sigprocmask(SIG_BLOCK, &all, NULL) == 0 &&
       (latch = signalfd(-1, &all, SFD_NONBLOCK)) >= 0);
  if (sigsetjmp(recovery, 1) == 0) {
    wake_and_work(SIGURG, "with all blocked");
    siglongjmp(recovery, 1);
  }
  host_mask(SIG_BLOCK, SIGUSR1);
  host_work(20 * MS);
  expect_none("after a jump to a full mask");
}

static void use_both_signals(void) {
  CHECK(signal(SIGWINCH, on_resize) == SIG_DFL, "SIGWINCH already had a handler");
  host_work(30 * MS);
  CHECK(resizes == 0 && raise(SIGWINCH) == 0 && resizes == 1, "%d resizes for one signal", resizes);
  wake_and_work(SIGURG, "with a handler of SIGWINCH");

  sigset_t both = host_set_of(SIGURG);
  sigaddset(&both, SIGWINCH);
  MUST(sigprocmask(SIG_BLOCK, &both, NULL) == 0 && signalfd(latch, &both, 0) == latch);
  wake_and_work(SIGWINCH, "with both blocked");
  wake_and_work(SIGURG, "with both blocked");
  MUST(kill(getpid(), SIGURG) == 0 && kill(getpid(), SIGWINCH) == 0);
  host_work(20 * MS);
  expect_only(SIGURG, "with both pending");
  expect_only(SIGWINCH, "with both pending");
  expect_none("after both");
  CHECK(resizes == 1 && host_is_blocked(SIGURG) && host_is_blocked(SIGWINCH), "the mask was not kept");
  wake_and_work(SIGURG, "after both");
}

int main(int argc, char** argv) {
  if (argc > 1) {
    CHECK(host_is_blocked(SIGURG) && host_is_blocked(SIGWINCH), "the %s program has another mask", argv[1]);
    CHECK(!host_is_pending(SIGURG) && !host_is_pending(SIGWINCH), "the %s program has a signal", argv[1]);
    CHECK(host_disposition(SIGURG) == SIG_IGN && host_disposition(SIGWINCH) == SIG_DFL, "an action is wrong");
    return host_ok();
  }
  const sigset_t urgent = host_set_of(SIGURG);
  MUST(signal(SIGURG, SIG_IGN) != SIG_ERR && sigprocmask(SIG_BLOCK, &urgent, NULL) == 0);
  MUST((latch = signalfd(-1, &urgent, SFD_NONBLOCK)) >= 0);
  host_in_child(sleep_through_first_signal, "sleeper");
  host_in_child(jump_to_full_mask, "jumper");
  if (sigsetjmp(recovery, 1) == 0) {
    wake_and_work(SIGURG, "at first");
    siglongjmp(recovery, 1);
  }
  wake_and_work(SIGURG, "after a jump");
  sleep_through_resizes();
  use_both_signals();
  host_alloc();
  host_exec_self("new");
}
