// Makes a process that has begun to exit, and has given up its memory, but is no zombie yet. A large one is
// in that state for seconds. Prints its id, and keeps it so until the input ends.
#include <sched.h>

#include "tests/hosts/programs/host.h"

static pid_t idle_child(void) {
  const pid_t child = fork();
  MUST(child >= 0);
  if (child > 0) return child;
  for (;;) pause();
}

// The first process of a pid namespace kills the others as it exits, and waits until they have been reaped.
int main(void) {
  MUST(unshare(CLONE_NEWUSER | CLONE_NEWPID) == 0);
  const pid_t first = idle_child();
  const pid_t second = idle_child();
  siginfo_t info;
  MUST(kill(first, SIGKILL) == 0 && waitid(P_PID, second, &info, WEXITED | WNOWAIT) == 0);
  printf("%d ready\n", first);
  MUST(fflush(stdout) == 0 && getchar() == EOF);
  MUST(waitpid(second, NULL, 0) == second && waitpid(first, NULL, 0) == first);
  return 0;
}
