// Does all its work in a child that clone3 makes through syscall(), with its handlers reset. No fork handler
// runs, so the child goes unsampled, or writes into its parent's buffer.
#include <linux/sched.h>
#include <sys/syscall.h>

#include "host.h"

static void on_urgent(int signal) { host_fail("signal %d arrived, and the host sent none", signal); }

int main(void) {
  MUST(signal(SIGURG, on_urgent) != SIG_ERR);
  if (syscall(SYS_clone3, NULL, 0) == -1 && errno == ENOSYS) host_skip("clone3 is forbidden");
  MUST(syscall(SYS_clone3, 8, sizeof(struct clone_args)) == -1 && errno == EFAULT);
  struct clone_args wanted = {.flags = CLONE_CLEAR_SIGHAND, .exit_signal = SIGCHLD};
  const pid_t child = (pid_t)syscall(SYS_clone3, &wanted, sizeof wanted);
  if (child == 0) {
    CHECK(host_disposition(SIGURG) == SIG_DFL, "the child has kept its handler");
    host_work(200 * MS);
    _exit(0);
  }
  host_reap(child, W_EXITCODE(0, 0), "the child");
  return host_ok();
}
