// Blocks and ignores SIGURG, and expects threads, children and new images to inherit just that.
// A profiler that only pretends to block or ignore it has to carry the pretence across each.
#include <spawn.h>

#include "host.h"

static void expect(int changed, const char* where) {
  host_work(40 * MS);
  CHECK(host_is_blocked(SIGURG) == changed, "%s: SIGURG is %sblocked", where, changed ? "not " : "");
  CHECK(host_disposition(SIGURG) == (changed ? SIG_IGN : SIG_DFL), "%s: SIGURG has the wrong action", where);
  CHECK(!host_is_pending(SIGURG), "%s: SIGURG is pending", where);
}

static void* in_thread(void* unused) {
  expect(1, "thread");
  return unused;
}

static void in_child(void) {
  expect(1, "child");
  host_exec_self("changed, after fork and exec");
}

static void spawn(char* role, short flags) {
  posix_spawnattr_t attributes;
  sigset_t urgent = host_set_of(SIGURG), none;
  sigemptyset(&none);
  MUST(posix_spawnattr_init(&attributes) == 0 && posix_spawnattr_setflags(&attributes, flags) == 0);
  MUST(posix_spawnattr_setsigmask(&attributes, &none) == 0);
  MUST(posix_spawnattr_setsigdefault(&attributes, &urgent) == 0);
  pid_t child;
  char* argv[] = {program_invocation_name, role, NULL};
  MUST(posix_spawn(&child, "/proc/self/exe", NULL, &attributes, argv, environ) == 0);
  host_reap(child, W_EXITCODE(0, 0), role);
}

int main(int argc, char** argv) {
  if (argc > 1) {
    expect(argv[1][0] == 'c', argv[1]);
    return strcmp(argv[1], "changed, last") == 0 ? host_ok() : 0;
  }
  spawn("untouched", 0);
  host_mask(SIG_BLOCK, SIGURG);
  MUST(signal(SIGURG, SIG_IGN) != SIG_ERR);
  host_join(host_thread(in_thread, NULL, 0));
  host_in_child(in_child, "forked child");
  spawn("changed, after posix_spawn", 0);
  spawn("reset by posix_spawn", POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  // This child shares the parent's memory, but not its signal settings.
  pid_t child = vfork();
  if (child == 0) {
    signal(SIGURG, SIG_DFL);
    host_mask(SIG_UNBLOCK, SIGURG);
    host_exec_self("reset after vfork");
  }
  host_reap(child, W_EXITCODE(0, 0), "vfork child");
  expect(1, "parent of vfork");
  host_exec_self("changed, last");
}
