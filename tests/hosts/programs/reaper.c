// Adopts orphans and waits until no child of any kind is left: as a subreaper, and where the system
// allows it as process 1 of a namespace. A profiler's detached helper would be adopted too.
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

static void in_namespace(void) {
  if (unshare(CLONE_NEWPID) == 0 || unshare(CLONE_NEWUSER | CLONE_NEWPID) == 0)
    host_in_child(exec_init, "init");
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
  host_in_child(in_namespace, "the namespace's maker");
  return host_ok();
}
