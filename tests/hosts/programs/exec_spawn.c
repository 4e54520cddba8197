// Starts copies of itself with posix_spawn, vfork and fork, with and without an
// environment, survives a failed exec, and ends by exec with no environment.
// A timer or signal that outlives exec kills the new image; unsaved samples are lost.
#include "host.h"

#include <spawn.h>

static char self[PATH_MAX];
static char* no_environment[] = {NULL};

static NOINLINE void start_children(char* role, char** environment) {
  char* argv[] = {self, role, NULL};
  pid_t child;
  MUST(posix_spawn(&child, self, NULL, NULL, argv, environment) == 0);
  host_reap(child, W_EXITCODE(42, 0), "posix_spawn child");

  if ((child = vfork()) == 0) {
    execve(self, argv, environment);
    _exit(127);
  }
  host_reap(child, W_EXITCODE(42, 0), "vfork child");

  if ((child = fork()) == 0) {
    execve(self, argv, environment);
    _exit(127);
  }
  host_reap(child, W_EXITCODE(42, 0), "fork child");
}

int main(int argc, char** argv) {
  if (argc > 1) {
    if (strcmp(argv[1], "child") != 0) CHECK(environ[0] == NULL, "the empty environment gained an entry");
    host_work(15 * MS);
    return strcmp(argv[1], "last") == 0 ? host_ok() : 42;
  }

  MUST(readlink("/proc/self/exe", self, sizeof self - 1) > 0);
  host_work(150 * MS);
  start_children("child", environ);
  start_children("bare", no_environment);

  char* last[] = {self, "last", NULL};
  CHECK(execv("", last) == -1 && errno == ENOENT, "a failed exec reported: %m");
  host_work(250 * MS);
  execve(self, last, no_environment);
  host_fail("execve: %m");
}
