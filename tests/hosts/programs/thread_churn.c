// Starts and ends 4000 short threads, each allocating in a key destructor.
// Samples hit half-built or half-destroyed thread state, and a timer, descriptor
// or mapping leaked per thread piles up towards the kernel's limits.
#include "host.h"

enum { BATCHES = 500, BATCH = 8, ALLOWED_GROWTH = 500 };
static pthread_key_t key;

static void destroy(void* value) {
  free(realloc(value, 4 * KIB));
  host_work(20);
}

static void* worker(void* result) {
  MUST(pthread_setspecific(key, malloc(64)) == 0);
  host_work(50);
  return result;
}

// 0 if the kernel does not provide the file.
static int count_lines(const char* path) {
  FILE* file = fopen(path, "r");
  CHECK(file != NULL || errno == ENOENT, "%s: %m", path);
  if (file == NULL) return 0;
  int lines = 0;
  for (int c; (c = getc(file)) != EOF;) lines += c == '\n';
  fclose(file);
  return lines;
}

int main(void) {
  MUST(pthread_key_create(&key, destroy) == 0);
  host_limit(RLIMIT_NOFILE, 256);
  int mappings = count_lines("/proc/self/maps");

  for (int batch = 0; batch < BATCHES; batch++) {
    pthread_t threads[BATCH];
    for (int i = 0; i < BATCH; i++) threads[i] = host_thread(worker, &threads[i], 256 * KIB);
    host_work(500);
    for (int i = 0; i < BATCH; i++) CHECK(host_join(threads[i]) == &threads[i], "wrong thread result");
  }

  mappings = count_lines("/proc/self/maps") - mappings;
  CHECK(mappings < ALLOWED_GROWTH, "%d mappings were left behind", mappings);
  int timers = count_lines("/proc/self/timers") / 4;
  CHECK(timers < ALLOWED_GROWTH, "%d timers were left behind", timers);
  return host_ok();
}
