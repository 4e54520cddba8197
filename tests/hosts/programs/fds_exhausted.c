// Starts threads and children with no descriptor open at all, and then with none left. What a profiler
// opens for them becomes their standard output, or takes a number that they count on, or fails.
#include "host.h"

enum { LIMIT = 32 };

static void expect_none_open(void) {
  host_work(50 * MS);
  for (int fd = 0; fd < 1024; fd++) CHECK(fcntl(fd, F_GETFD) == -1, "descriptor %d is open", fd);
}

static void* start_threads(void* unused) {
  for (int i = 0; i < 3; i++) host_join(host_thread(host_worker, NULL, 0));
  return unused;
}

static void with_none_open(void) {
  closefrom(0);
  host_in_child(expect_none_open, "child with no descriptors");
  host_join(host_thread(host_worker, NULL, 0));
  expect_none_open();
}

static void expect_none_left(void) {
  host_work(50 * MS);
  CHECK(dup(STDERR_FILENO) == -1 && errno == EMFILE, "a descriptor was left over");
  for (int fd = 3; fd < LIMIT; fd++) CHECK(fcntl(fd, F_GETFD) != -1, "descriptor %d was closed", fd);
}

int main(void) {
  host_in_child(with_none_open, "child that closes everything");

  closefrom(3);
  MUST(setrlimit(RLIMIT_NOFILE, &(struct rlimit){LIMIT, LIMIT}) == 0);
  for (int fd = 3; fd < LIMIT; fd++) CHECK(dup(STDERR_FILENO) == fd, "descriptor %d was taken", fd);
  host_in_child(expect_none_left, "child with no descriptor left");

  // The last number must be free whenever the host asks for it, whatever its other threads are doing.
  pthread_t starter = host_thread(start_threads, NULL, 0);
  while (pthread_tryjoin_np(starter, NULL) != 0) {
    MUST(close(LIMIT - 1) == 0);
    host_work(10);
    CHECK(dup(STDERR_FILENO) == LIMIT - 1, "the last descriptor was taken: %m");
  }
  expect_none_left();
  return host_ok();
}
