// Leaves detached threads that wake, compute, start threads and fork all through its exit. They use
// whatever a profiler's exit code has torn down, or hold what it waits for.
#include "host.h"

static void* brief(void* unused) {
  host_work(100);
  return unused;
}

static void nothing(void) {}

static void* straggler(void* forks) {
  for (;;) {
    usleep(300);
    host_mask(SIG_BLOCK, SIGURG);
    host_work(300);
    host_mask(SIG_UNBLOCK, SIGURG);
    free(strdup("text"));
    host_join(host_thread(brief, NULL, 0));
    if (forks != NULL) host_in_child(nothing, "child forked during exit");
  }
  return NULL;
}

// Streams are flushed last of all, after every library's destructor.
static ssize_t on_flush(void* cookie, const char* bytes, size_t size) {
  (void)cookie, (void)bytes;
  host_work(100 * MS);
  CHECK(usleep(20 * MS) == 0, "usleep during exit: %m");
  host_ok();
  return (ssize_t)size;
}

static void at_exit(void) {
  for (int i = 0; i < 3; i++) MUST(pthread_detach(host_thread(straggler, i == 0 ? &environ : NULL, 0)) == 0);
  host_work(50 * MS);
}

int main(void) {
  FILE* last = fopencookie(NULL, "w", (cookie_io_functions_t){.write = on_flush});
  MUST(last != NULL && fputc('x', last) == 'x' && atexit(at_exit) == 0);
  host_work(150 * MS);
  host_alloc();
  return 0;
}
