// Has its own signals interrupt io_uring waits. A clock's signal that a handler's mask has held up is
// delivered at the interrupted call, and a profiler that takes the EINTR for its own makes the program wait
// on.
#include "ring.h"

static struct io_uring ring;
static volatile sig_atomic_t handled;

static void on_alarm(int signal) {
  (void)signal;
  host_work(8 * MS);
  handled++;
}

static void be_interrupted(const char* how) {
  CHECK(host_disposition(SIGALRM) == on_alarm, "%s: the handler does not read back", how);
  // The signal is open only during the wait, so it cannot come too early.
  sigset_t open;
  sigemptyset(&open);
  for (int round = 0; round < 10; round++) {
    const struct __kernel_timespec patience = {3, 0};
    const struct io_uring_getevents_arg extra = {(uintptr_t)&open, 8, 0, (uintptr_t)&patience};
    const int before = handled;
    ualarm(MS, 0);
    const int result = io_uring_enter2(ring.ring_fd, 0, 1, IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG,
                                       (sigset_t*)&extra, sizeof extra);
    CHECK(result == -EINTR && handled == before + 1, "%s: result %d after %d signals", how, result,
          handled - before);
  }
}

static void count_alarm(int signal) { handled += signal == SIGALRM; }

// The thread's CPU time is spent inside the waits, so the signal often finds one that a tick has interrupted.
static void be_interrupted_while_busy(void) {
  const int timer = timerfd_create(CLOCK_MONOTONIC, 0);
  MUST(signal(SIGALRM, count_alarm) != SIG_ERR);
  sigset_t open;
  sigemptyset(&open);
  for (const int64_t end = micros_on(CLOCK_THREAD_CPUTIME_ID) + 80 * MS;
       micros_on(CLOCK_THREAD_CPUTIME_ID) < end;) {
    queue_busywork(&ring, timer);
    struct io_uring_sqe* last = io_uring_get_sqe(&ring);
    io_uring_prep_nop(last);
    last->flags = IOSQE_CQE_SKIP_SUCCESS;
    MUST(io_uring_submit(&ring) > 0);
    const int before = handled;
    ualarm(300 + before % 50 * 10, 0);
    const int result = io_uring_enter(ring.ring_fd, 0, 1, IORING_ENTER_GETEVENTS, &open);
    CHECK(result == -EINTR && handled == before + 1, "busy: result %d after %d signals", result,
          handled - before);
  }
}

int main(void) {
  host_work(60 * MS);
  open_ring(&ring, 0);
  host_mask(SIG_BLOCK, SIGALRM);
  MUST(signal(SIGALRM, on_alarm) != SIG_ERR);
  be_interrupted("signal");

  struct sigaction action = {.sa_handler = on_alarm, .sa_flags = SA_RESTART};
  MUST(sigfillset(&action.sa_mask) == 0 && sigaction(SIGALRM, &action, NULL) == 0);
  be_interrupted("a full mask");
  action.sa_flags = SA_ONSTACK;
  MUST(sigaction(SIGALRM, &action, NULL) == 0);
  be_interrupted("SA_ONSTACK");
  be_interrupted_while_busy();
  return host_ok();
}
