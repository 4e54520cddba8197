// Moves megabytes with single calls of every kind, and never retries. Such a call keeps its thread running in
// the kernel, where a profiler that stops running threads ends it early with a short count.
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "host.h"

enum { SIZE = 4 * MIB, ROUNDS = 12, PARTS = 8 };
enum Way { WRITE, WRITEV, SEND, SENDMSG, SENDFILE, WAYS };

static char sent[SIZE], received[SIZE];
static int ends[2], file;

static void expect_all(ssize_t count, const char* call) {
  CHECK(count == SIZE, "%s moved %zd of %d bytes: %m", call, count, SIZE);
}

static void split(char* bytes, struct iovec* parts) {
  for (int i = 0; i < PARTS; i++) parts[i] = (struct iovec){bytes + i * (SIZE / PARTS), SIZE / PARTS};
}

static void* receive_all(void* unused) {
  for (int round = 0; round < ROUNDS * WAYS; round++) {
    memset(received, 0, SIZE);
    expect_all(recv(ends[0], received, SIZE, MSG_WAITALL), "recv");
    CHECK(memcmp(sent, received, SIZE) == 0, "the bytes of way %d have changed", round % WAYS);
  }
  return unused;
}

static void send_each_way(void) {
  struct iovec parts[PARTS];
  split(sent, parts);
  off_t offset = 0;
  expect_all(write(ends[1], sent, SIZE), "write");
  expect_all(writev(ends[1], parts, PARTS), "writev");
  expect_all(send(ends[1], sent, SIZE, 0), "send");
  expect_all(sendmsg(ends[1], &(struct msghdr){.msg_iov = parts, .msg_iovlen = PARTS}, 0), "sendmsg");
  expect_all(sendfile(ends[1], file, &offset, SIZE), "sendfile");
}

static void read_devices(void) {
  struct iovec parts[PARTS];
  split(received, parts);
  const int random = open("/dev/urandom", O_RDONLY);
  expect_all(read(random, received, SIZE), "read");
  expect_all(readv(random, parts, PARTS), "readv");
  expect_all(getrandom(sent, SIZE, 0), "getrandom");
  close(random);
}

int main(void) {
  host_work(150 * MS);
  for (int round = 0; round < 3; round++) read_devices();
  MUST((file = memfd_create("sent", 0)) >= 0 && write(file, sent, SIZE) == SIZE);
  MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
  const pthread_t receiver = host_thread(receive_all, NULL, 0);
  for (int round = 0; round < ROUNDS; round++) send_each_way();
  host_join(receiver);
  return host_ok();
}
