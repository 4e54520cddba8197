#include "platform/process/shielded_child.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "platform/error.h"

namespace gyre {

int run_in_shielded_child(const std::function<int()>& work) {
  std::signal(SIGCHLD, SIG_DFL);
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) fail_errno("cannot start a process");
  if (child == 0) {
    setsid();
    std::signal(SIGTERM, SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (getppid() != parent) raise(SIGTERM);
    return work();
  }
  int status = 0;
  if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) != child)
    fail_errno("cannot wait for process {}", child);
  if (WIFSIGNALED(status))
    fail("process {}, which did the work, was ended: {}", child, strsignal(WTERMSIG(status)));
  return WEXITSTATUS(status);
}

}  // namespace gyre
