// Adopts orphans and waits until no child of any kind is left: as a subreaper, and as
// process 1 of a namespace. A profiler's detached helper would be adopted too.
#include <sched.h>
#include <sys/prctl.h>

#include "host.h"

static void leave_orphan(void) {
  if (fork() == 0) host_exec_self("orphan");
}

static void reap_all(void) {
  for (int i = 0; i < 3; i++) host_in_child(leave_orphan, "the orphan's parent");
  int status, reaped = 0;
  for (; waitpid(-1, &status, __WALL) > 0; reaped++)
    CHECK(status == W_EXITCODE(5, 0), "reaped a child with wait status %#x", status);
  CHECK(errno == ECHILD && reaped == 3, "reaped %d orphans of 3: %m", reaped);
}

static void exec_init(void) { host_exec_self("init"); }

// Returns whether the system allows a namespace.
static int reap_in_namespace(void) {
  enum { FORBIDDEN = 77 };
  const pid_t maker = fork();
  if (maker == 0) {
    if (unshare(CLONE_NEWPID) != 0 && unshare(CLONE_NEWUSER | CLONE_NEWPID) != 0) _exit(FORBIDDEN);
    host_in_child(exec_init, "init");
    _exit(0);
  }
  int status;
  MUST(waitpid(maker, &status, 0) == maker);
  CHECK(status == 0 || status == W_EXITCODE(FORBIDDEN, 0), "the namespace's maker: wait status %#x", status);
  return status == 0;
}

int main(int argc, char** argv) {
  if (argc == 1) {
    MUST(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
    host_exec_self("subreaper");
  }
  host_work(60 * MS);
  if (strcmp(argv[1], "orphan") == 0) return 5;
  reap_all();
  if (strcmp(argv[1], "init") == 0) return getpid() != 1;
  if (!reap_in_namespace()) host_skip("pid namespaces are forbidden");
  return host_ok();
}
