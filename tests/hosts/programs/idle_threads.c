// Parks 1000 threads in poll under a limit of 64 descriptors while the main
// thread computes and then opens files. Signalling idle threads wakes them with
// EINTR, a descriptor per thread uses up the limit, and fixed tables overflow.
#include "host.h"

#include <poll.h>

enum { THREADS = 1000 };
static pthread_barrier_t started;
static int release[2];

static void* idle(void* unused) {
  struct pollfd wait = {.fd = release[0], .events = POLLIN};
  pthread_barrier_wait(&started);
  CHECK(poll(&wait, 1, -1) == 1, "an idle thread was woken: %m");
  return unused;
}

int main(void) {
  static pthread_t threads[THREADS];
  host_limit(RLIMIT_NOFILE, 64);
  MUST(pipe(release) == 0);
  pthread_barrier_init(&started, NULL, THREADS + 1);
  for (int i = 0; i < THREADS; i++) threads[i] = host_thread(idle, NULL, 64 * KIB);
  pthread_barrier_wait(&started);

  host_work(500 * MS);
  for (int i = 0; i < 40; i++) CHECK(open("/dev/null", O_RDONLY) >= 0, "opening file %d of 40: %m", i + 1);

  MUST(write(release[1], "x", 1) == 1);
  for (int i = 0; i < THREADS; i++) host_join(threads[i]);
  return host_ok();
}
