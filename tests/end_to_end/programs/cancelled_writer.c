// A thread makes long writes to a pipe, none of which may come short. It is cancelled once the pipe is full.
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { kWriteSize = 32 << 20, kWrites = 16 };

static char sent[kWriteSize], received[1 << 16];
static int ends[2];
static atomic_bool is_cancelled;

__attribute__((noinline)) static void* write_on(void* unused) {
  for (;;) {
    if (write(ends[1], sent, sizeof sent) != sizeof sent && !is_cancelled) abort();
  }
  return unused;
}

int main(void) {
  pthread_t writer;
  if (pipe(ends) != 0 || pthread_create(&writer, NULL, write_on, NULL) != 0) return 1;
  for (long left = (long)kWriteSize * kWrites + kWriteSize / 2; left > 0;)
    left -= read(ends[0], received, sizeof received);
  usleep(20000);
  is_cancelled = 1;
  if (pthread_cancel(writer) != 0 || pthread_join(writer, NULL) != 0) return 1;
  puts("ok");
  return 0;
}
