// Has threads work, so that their clocks run, and then sleep with a timeout until the input is closed. Says
// "ready" before that, and exits with 0 if no sleep was disturbed.
//
// usage: timed_sleepers gyres|autodisarm|none      the signal stack that the threads are to have
//        timed_sleepers cancel                     one thread, which is cancelled when a line is read
#include <linux/futex.h>

#include "tests/attach/programs/raw_call.h"
#include "tests/hosts/programs/host.h"

enum { AUTODISARM = INT32_MIN };
static const char* scene;
static _Atomic int is_over;
static pthread_barrier_t all_begun;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void say(const char* line) { MUST(dprintf(STDOUT_FILENO, "%s\n", line) > 0); }

static void choose_signal_stack(void) {
  const stack_t disarming = {host_map_guarded(64 * KIB), AUTODISARM, 64 * KIB};
  const stack_t none = {.ss_flags = SS_DISABLE};
  if (strcmp(scene, "autodisarm") == 0) MUST(sigaltstack(&disarming, NULL) == 0);
  if (strcmp(scene, "none") == 0) MUST(raw_sigaltstack(&none, NULL) == 0);
}

// With a value in a vector register, which a handler's return must bring back.
static void* sleep_after_work(void* unused) {
  const struct timespec hour = {3600, 0};
  double kept = 1.5;
  stack_t before = {0};
  stack_t after = {0};
  choose_signal_stack();
  host_work(10 * MS);
  MUST(raw_sigaltstack(NULL, &before) == 0);
  pthread_barrier_wait(&all_begun);
  const long result = raw_call_on(NULL, &kept, SYS_futex, (long)&is_over, FUTEX_WAIT_PRIVATE, 0, (long)&hour);
  MUST(raw_sigaltstack(NULL, &after) == 0);
  CHECK(is_over && (result == 0 || result == -EAGAIN) && kept == 1.5, "the wait gave %ld, and %g was kept",
        result, kept);
  CHECK(!host_is_blocked(SIGTERM), "the mask has changed");
  CHECK(after.ss_sp == before.ss_sp && after.ss_flags == before.ss_flags, "the signal stack has changed");
  return unused;
}

static void unlock(void* mutex) { pthread_mutex_unlock(mutex); }

static void* sleep_under_lock(void* unused) {
  pthread_mutex_lock(&lock);
  pthread_cleanup_push(unlock, &lock);
  pthread_barrier_wait(&all_begun);
  const int result = nanosleep(&(struct timespec){3600, 0}, NULL);
  CHECK(result > 0, "the sleep gave %d", result);
  pthread_cleanup_pop(0);
  return unused;
}

int main(int count, char** arguments) {
  MUST(count > 1);
  scene = arguments[1];
  signal(SIGUSR1, SIG_IGN);
  pthread_t threads[20];
  const int cancels = strcmp(scene, "cancel") == 0;
  const int wanted = cancels ? 1 : COUNT(threads);
  pthread_barrier_init(&all_begun, NULL, wanted + 1);
  for (int i = 0; i < wanted; i++)
    threads[i] = host_thread(cancels ? sleep_under_lock : sleep_after_work, NULL, 0);
  pthread_barrier_wait(&all_begun);
  say("ready");
  if (cancels) {
    MUST(getchar() == '\n' && pthread_cancel(threads[0]) == 0);
    say("cancelled");
  }
  MUST(getchar() == EOF);
  is_over = 1;
  syscall(SYS_futex, &is_over, FUTEX_WAKE_PRIVATE, COUNT(threads));
  for (int i = 0; i < wanted; i++) host_join(threads[i]);
  CHECK(pthread_mutex_trylock(&lock) == 0, "the cleanup was skipped");
  return 0;
}
