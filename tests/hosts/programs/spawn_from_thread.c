// Starts programs in every way from a small thread while others run, and at last calls exec there,
// which ends the others and gives that thread the process's id. Clocks and locks are caught in between.
#include <spawn.h>

#include "host.h"

static void* spin(void* unused) {
  for (;;) {
    host_work(200);
    usleep(500);
  }
  return unused;
}

static void exec_child(void) { host_exec_self("child"); }

static NOINLINE void by_vfork(void) {
  pid_t child = vfork();
  if (child == 0) exec_child();
  host_reap(child, W_EXITCODE(0, 0), "vfork child");
  if ((child = vfork()) == 0) _exit(execlp("no such program", "none", (char*)NULL) == -1 ? 9 : 0);
  host_reap(child, W_EXITCODE(9, 0), "vfork child whose exec fails");
}

static void by_shell(void) {
  int status = system("exit 3");
  CHECK(status == W_EXITCODE(3, 0), "system gave %#x", status);
  char line[64] = "";
  FILE* output = popen("echo piped 2>&1", "r");
  MUST(output != NULL);
  CHECK(fread(line, 1, sizeof line - 1, output) == 6 && strcmp(line, "piped\n") == 0, "popen read: %s", line);
  CHECK(pclose(output) == 0, "pclose failed");
}

static void* launcher(void* unused) {
  for (int round = 0; round < 8; round++) {
    pid_t child;
    MUST(posix_spawnp(&child, "true", NULL, NULL, (char*[]){"true", NULL}, environ) == 0);
    host_reap(child, W_EXITCODE(0, 0), "posix_spawnp child");
    by_vfork();
    by_shell();
    host_in_child(exec_child, "forked child");
    host_work(10 * MS);
  }
  host_exec_self("last");
  return unused;
}

int main(int argc, char** argv) {
  if (argc > 1) {
    const int last = strcmp(argv[1], "last") == 0;
    host_work(last ? 100 * MS : 5 * MS);
    return last ? host_ok() : 0;
  }
  host_thread(spin, NULL, 0);
  host_thread(launcher, NULL, 64 * KIB);
  spin(NULL);
}
