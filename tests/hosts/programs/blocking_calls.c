// Has no signal handlers, so it never retries: it sleeps, polls and makes one
// huge pipe write while a worker with all signals blocked burns CPU.
// A sampling signal sent to the waiting thread gives EINTR or a short count.
#include "host.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/select.h>

static char payload[8 * MIB];
static int channel[2];

static void* slow_reader(void* unused) {
  static char chunk[64 * KIB];
  sigset_t all;
  sigfillset(&all);
  MUST(pthread_sigmask(SIG_BLOCK, &all, NULL) == 0);
  host_work(200 * MS);
  while (read(channel[0], chunk, sizeof chunk) > 0) host_work(500);
  return unused;
}

int main(void) {
  struct epoll_event event;
  int epoll = epoll_create1(0);
  MUST(epoll >= 0 && pipe(channel) == 0);
  pthread_t reader = host_thread(slow_reader, NULL, 0);

  for (int round = 0; round < 25; round++) {
    host_work(10 * MS);
    CHECK(nanosleep(&(struct timespec){0, 3000000}, NULL) == 0, "nanosleep: %m");
    CHECK(poll(NULL, 0, 3) == 0, "poll: %m");
    CHECK(select(0, NULL, NULL, NULL, &(struct timeval){0, 3000}) == 0, "select: %m");
    CHECK(epoll_wait(epoll, &event, 1, 3) == 0, "epoll_wait: %m");
  }

  ssize_t count = getrandom(payload, sizeof payload, 0);
  CHECK(count == sizeof payload, "getrandom gave %zd of %zu bytes", count, sizeof payload);
  count = write(channel[1], payload, sizeof payload);
  CHECK(count == sizeof payload, "write took %zd of %zu bytes", count, sizeof payload);
  close(channel[1]);
  host_join(reader);
  return host_ok();
}
