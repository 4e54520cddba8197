// Has children that give up file size, locked memory, queued signals or address space, as a
// privilege-separated server's do. Sizing a shared file then raises SIGXFSZ, and timers and mappings fail.
#include "host.h"

static void work(void) { host_work(30 * MS); }

static void* work_in_thread(void* unused) {
  work();
  return unused;
}

static rlim_t address_space_in_use(void) {
  char pages[32] = "";
  int file = open("/proc/self/statm", O_RDONLY);
  MUST(read(file, pages, sizeof pages - 1) > 0 && close(file) == 0);
  return strtoul(pages, NULL, 10) * PAGE;
}

static void run_limited(int resource, const char* what) {
  pid_t child = fork();
  if (child == 0) {
    rlim_t value = resource == RLIMIT_AS ? address_space_in_use() + MIB : 0;
    MUST(setrlimit(resource, &(struct rlimit){value, value}) == 0);
    host_join(host_thread(work_in_thread, NULL, 64 * KIB));
    host_in_child(work, what);
    if (resource != RLIMIT_AS) host_exec_self("limited");
    exit(0);
  }
  host_reap(child, W_EXITCODE(0, 0), what);
}

int main(int argc, char** argv) {
  (void)argv;
  work();
  if (argc > 1) return 0;
  run_limited(RLIMIT_FSIZE, "child that may write no file");
  run_limited(RLIMIT_MEMLOCK, "child that may lock no memory");
  run_limited(RLIMIT_SIGPENDING, "child that may queue no signal");
  run_limited(RLIMIT_AS, "child with little address space");
  return host_ok();
}
