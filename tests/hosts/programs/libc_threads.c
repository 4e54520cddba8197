// Does its work in threads that the C library starts without going through pthread_create's symbol:
// C11 threads, and those that deliver a timer's notifications. They go unsampled.
#include <semaphore.h>
#include <threads.h>

#include "host.h"

static sem_t notified;

static int c11_worker(void* result) {
  host_work(125 * MS);
  if (result == NULL) thrd_exit(-3);
  return *(int*)result;
}

static void on_timer(union sigval value) {
  host_work(value.sival_int);
  MUST(sem_post(&notified) == 0);
}

static void run_c11_thread(int* argument, int expected) {
  thrd_t thread;
  int result = 0;
  MUST(thrd_create(&thread, c11_worker, argument) == thrd_success);
  MUST(thrd_join(thread, &result) == thrd_success);
  CHECK(result == expected, "a C11 thread gave %d, not %d", result, expected);
}

#ifdef __x86_64__
// A program that was built before glibc 2.3.3 calls these versions, for which a timer is an int.
int old_timer_create(clockid_t clock, struct sigevent* event, int* timer);
int old_timer_delete(int timer);
__asm__(".symver old_timer_create, timer_create@GLIBC_2.2.5");
__asm__(".symver old_timer_delete, timer_delete@GLIBC_2.2.5");

static void use_old_timer(struct sigevent* event) {
  int timer_and_neighbour[2] = {-1, -1};
  MUST(old_timer_create(CLOCK_MONOTONIC, event, timer_and_neighbour) == 0);
  CHECK(timer_and_neighbour[1] == -1, "the old timer_create has written past its int");
  MUST(old_timer_delete(timer_and_neighbour[0]) == 0);
}
#endif

int main(void) {
  run_c11_thread(&(int){-7}, -7);
  run_c11_thread(NULL, -3);

  timer_t timer;
  struct sigevent event = {
      .sigev_notify = SIGEV_THREAD, .sigev_notify_function = on_timer, .sigev_value.sival_int = 50 * MS};
  MUST(sem_init(&notified, 0, 0) == 0 && timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
  for (int round = 0; round < 5; round++) {
    MUST(timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, 1000000}}, NULL) == 0);
    CHECK(sem_wait(&notified) == 0, "sem_wait: %m");
  }
  MUST(timer_delete(timer) == 0);
#ifdef __x86_64__
  use_old_timer(&event);
#endif
  return host_ok();
}
