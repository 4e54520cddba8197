// Waits on an io_uring in every way. The kernel expires CPU timers inside io_uring_enter, so their signal
// fails a wait with EINTR, or ends it before its completions have come. A careless repair repeats the
// submissions, spoils a register, or waits for ever where the wait had ended for a good reason.
#include "ring.h"

static struct io_uring ring;
static int timer, late_timer;

typedef long Enter(unsigned submissions, unsigned completions, unsigned flags, const void* extra,
                   size_t size);

static unsigned ring_flag(void) {
  return ring.enter_ring_fd != ring.ring_fd ? IORING_ENTER_REGISTERED_RING : 0;
}

static long by_liburing(unsigned submissions, unsigned completions, unsigned flags, const void* extra,
                        size_t size) {
  return io_uring_enter2(ring.enter_ring_fd, submissions, completions, flags | ring_flag(), (sigset_t*)extra,
                         size);
}

static long by_libc(unsigned submissions, unsigned completions, unsigned flags, const void* extra,
                    size_t size) {
  const long result = syscall(SYS_io_uring_enter, ring.enter_ring_fd, submissions, completions,
                              flags | ring_flag(), extra, size);
  return result < 0 ? -errno : result;
}

// The number is no constant here, and the registers of the arguments must come back as they were.
static long by_assembly(unsigned submissions, unsigned completions, unsigned flags, const void* extra,
                        size_t size) {
  static volatile long number = SYS_io_uring_enter;
  const uint64_t all_flags = flags | ring_flag();
#ifdef __aarch64__
  const long number_now = number, ring_now = ring.enter_ring_fd;
  register long x0 __asm__("x0") = ring_now, x8 __asm__("x8") = number_now;
  register uint64_t x1 __asm__("x1") = submissions, x2 __asm__("x2") = completions,
                       x3 __asm__("x3") = all_flags;
  register uint64_t x4 __asm__("x4") = (uintptr_t)extra, x5 __asm__("x5") = size;
  __asm__ volatile("svc #0"
                   : "+r"(x0), "+r"(x1), "+r"(x2), "+r"(x3), "+r"(x4), "+r"(x5), "+r"(x8)
                   :
                   : "memory");
  const long result = x0;
  CHECK(x1 == submissions && x2 == completions && x3 == all_flags && x4 == (uintptr_t)extra && x5 == size &&
            x8 == number_now,
        "a register has changed");
#else
  long result = number;
  uint64_t rsi = submissions;
  register uint64_t r10 __asm__("r10") = all_flags;
  register const void* r8 __asm__("r8") = extra;
  register size_t r9 __asm__("r9") = size;
  __asm__ volatile("syscall"
                   : "+a"(result), "+S"(rsi), "+r"(r10), "+r"(r8), "+r"(r9)
                   : "D"((uint64_t)ring.enter_ring_fd), "d"((uint64_t)completions)
                   : "rcx", "r11", "memory");
  CHECK(rsi == submissions && r10 == all_flags && r8 == extra && r9 == size, "a register has changed");
#endif
  return result;
}

static void expect(const char* what, long result, long expected, unsigned completions) {
  const unsigned reaped = reap(&ring);
  CHECK(result == expected && reaped == completions, "%s: result %ld, not %ld, with %u completions, not %u",
        what, result, expected, reaped, completions);
}

static unsigned queue_one_completion(void) {
  queue_busywork(&ring, timer);
  queue_alarm(&ring, late_timer, 1000);
  return publish(&ring);
}

static void wait_plainly(Enter* enter) {
  MUST(enter(queue_one_completion(), 0, 0, NULL, 0) > 0);
  expect("a wait", enter(0, 1, IORING_ENTER_GETEVENTS, NULL, 0), 0, 1);
}

static void submit_and_wait(Enter* enter) {
  const sigset_t mask = host_set_of(SIGUSR1);
  const unsigned count = queue_one_completion();
  expect("submit and wait", enter(count, 1, IORING_ENTER_GETEVENTS, &mask, 8), count, 1);
}

static long enter_timed(Enter* enter, unsigned submissions, long micros) {
  const struct __kernel_timespec timeout = {micros / 1000000, micros % 1000000 * 1000};
  const sigset_t mask = host_set_of(SIGUSR1);
  const struct io_uring_getevents_arg extra = {(uintptr_t)&mask, 8, 0, (uintptr_t)&timeout};
  return enter(submissions, 1, IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG, &extra, sizeof extra);
}

static void beat_the_timeout(Enter* enter) {
  const unsigned count = queue_one_completion();
  expect("a wait with a timeout", enter_timed(enter, count, 15000L * MS), count, 1);
}

static void time_out(Enter* enter) {
  static int submits;
  submits = !submits;
  queue_busywork(&ring, timer);
  struct io_uring_sqe* last = io_uring_get_sqe(&ring);
  io_uring_prep_nop(last);
  last->flags = IOSQE_CQE_SKIP_SUCCESS;
  const unsigned count = publish(&ring);
  if (!submits) MUST(enter(count, 0, 0, NULL, 0) == count);
  const int64_t start = micros_on(CLOCK_MONOTONIC);
  expect("a wait that times out", enter_timed(enter, submits ? count : 0, MS), submits ? (long)count : -ETIME,
         0);
  CHECK(micros_on(CLOCK_MONOTONIC) - start >= MS, "a timeout came early");
}

static void wait_for_two(Enter* enter) {
  io_uring_prep_nop(io_uring_get_sqe(&ring));
  const unsigned count = queue_one_completion();
  const int64_t start = micros_on(CLOCK_MONOTONIC);
  const long result = enter(count, 2, IORING_ENTER_GETEVENTS, NULL, 0);
  // gyre resumes such a wait for 10 ms, which a busy machine can use up.
  while (io_uring_cq_ready(&ring) < 2 && micros_on(CLOCK_MONOTONIC) - start >= 10 * MS)
    MUST(enter(0, 2, IORING_ENTER_GETEVENTS, NULL, 0) == 0);
  expect("a wait for two", result, count, 2);
}

// The completion of a timeout request ends a wait, however many completions that asks for.
static void be_ended_by_a_timeout_request(Enter* enter) {
  queue_busywork(&ring, timer);
  static struct __kernel_timespec later = {0, 1000000};
  io_uring_prep_timeout(io_uring_get_sqe(&ring), &later, 0, 0);
  const unsigned count = publish(&ring);
  // If the thread is kept from its CPU, the request completes before the wait begins, which then times out.
  const struct __kernel_timespec timeout = {1, 0};
  const struct io_uring_getevents_arg extra = {.ts = (uintptr_t)&timeout};
  const long result = enter(count, 5, IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG, &extra, sizeof extra);
  struct io_uring_cqe* completion;  // the kernel can end the wait just before it posts this
  MUST(io_uring_wait_cqe(&ring, &completion) == 0);
  expect("a wait for more than will come", result, count, 1);
}

static void wait_for_some_ticks(void (*way)(Enter*), Enter* enter) {
  const int64_t end = micros_on(CLOCK_THREAD_CPUTIME_ID) + 30 * MS;
  while (micros_on(CLOCK_THREAD_CPUTIME_ID) < end) way(enter);
}

// By an instruction that no wrapper sees. A signal's frame then lies just below the waiting function's.
static void drop_signal_stack(void) {
  const stack_t none = {.ss_flags = SS_DISABLE};
#ifdef __aarch64__
  register long x0 __asm__("x0") = (long)&none, x1 __asm__("x1") = 0, x8 __asm__("x8") = SYS_sigaltstack;
  __asm__ volatile("svc #0" : "+r"(x0) : "r"(x1), "r"(x8) : "memory");
  const long result = x0;
#else
  long result = SYS_sigaltstack;
  __asm__ volatile("syscall" : "+a"(result) : "D"(&none), "S"(0L) : "rcx", "r11", "memory");
#endif
  MUST(result == 0);
}

static void wait_in_every_way(Enter* enter) {
  void (*const ways[])(Enter*) = {wait_plainly, submit_and_wait, beat_the_timeout,
                                  time_out,     wait_for_two,    be_ended_by_a_timeout_request};
  for (int i = 0; i < COUNT(ways); i++) wait_for_some_ticks(ways[i], enter);
}

int main(void) {
  host_work(60 * MS);
  MUST((timer = timerfd_create(CLOCK_MONOTONIC, 0)) >= 0 &&
       (late_timer = timerfd_create(CLOCK_MONOTONIC, 0)) >= 0);
  open_ring(&ring, 0);
  wait_in_every_way(by_liburing);
  wait_in_every_way(by_libc);
  io_uring_queue_exit(&ring);

  open_ring(&ring, IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN);
  MUST(io_uring_register_ring_fd(&ring) == 1);
  wait_in_every_way(by_assembly);
  drop_signal_stack();
  wait_for_some_ticks(wait_plainly, by_assembly);
  return host_ok();
}
