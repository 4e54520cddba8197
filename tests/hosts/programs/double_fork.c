// Does its work in a classic daemon: a grandchild in a session of its own, whose parent is gone, with
// every descriptor closed. The launcher waits for a pipe to close, which a profiler's helper may hold open.
#include "host.h"

static void become_daemon(int report) {
  MUST(daemon(0, 0) == 0);
  pid_t child = fork();
  if (child != 0) _exit(child < 0);
  MUST(dup2(report, 3) == 3);
  closefrom(4);
  alarm(20);  // it has left the group that a runner would kill
}

int main(void) {
  int report[2];
  MUST(pipe(report) == 0);
  pid_t child = fork();
  if (child == 0) {
    become_daemon(report[1]);
    host_work(400 * MS);
    host_join(host_thread(host_worker, NULL, 0));
    exit(write(3, "done", 4) != 4);
  }
  MUST(close(report[1]) == 0);
  host_reap(child, W_EXITCODE(0, 0), "the daemon's parent");
  char text[8];
  CHECK(read(report[0], text, sizeof text) == 4, "the daemon did not finish");
  CHECK(read(report[0], text, sizeof text) == 0, "the pipe did not close");
  return host_ok();
}
