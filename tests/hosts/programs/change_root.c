// Shuts itself into an empty directory and gives up its identity with a thread running, then does its
// work there. /proc, the libraries, the output's directory and the right to signal are all gone.
#include <grp.h>
#include <sched.h>

#include "host.h"

enum { NOBODY = 65534 };

static void work(void) { host_work(150 * MS); }

int main(void) {
  char jail[] = "/tmp/host-jail-XXXXXX";
  MUST(mkdtemp(jail) != NULL && chdir(jail) == 0 && rmdir(jail) == 0);
  const int is_root = geteuid() == 0;
  // Without privilege it takes a user namespace, which some systems forbid.
  if (!is_root) unshare(CLONE_NEWUSER);
  if (chroot(".") != 0) {
    CHECK(errno == EPERM || errno == EACCES, "chroot: %m");
    host_skip("chroot is forbidden");
  }
  CHECK(access("/proc/self", F_OK) != 0, "the old root is still in sight");

  pthread_t thread = host_thread(host_worker, NULL, 0);
  if (is_root && setgroups(0, NULL) == 0 && setgid(NOBODY) == 0) MUST(setuid(NOBODY) == 0);
  host_join(thread);
  work();
  host_join(host_thread(host_worker, NULL, 0));
  host_in_child(work, "child in the jail");
  return host_ok();
}
