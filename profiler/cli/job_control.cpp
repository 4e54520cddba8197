#include "profiler/cli/job_control.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

#include "platform/process/proc.h"
#include "platform/unique_fd.h"

namespace gyre::cli {
namespace {

constexpr useconds_t kTimeBetweenLooks = 50'000;

sigset_t set_of(int signal) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  return only;
}

// Its main thread may have exited.
bool is_stopped(pid_t pid) {
  for (const pid_t tid : proc::threads(pid)) {
    const char state = proc::thread_stat(pid, tid).state;
    if (!proc::has_ended(state)) return state == 'T' || state == 't';
  }
  return false;
}

// A stopped process cannot notice that someone has continued or killed its child. So another process watches
// meanwhile, outside the job's process group, and wakes it.
pid_t start_watcher(pid_t child) {
  const pid_t parent = getpid();
  const pid_t watcher = fork();
  if (watcher != 0) return watcher;
  setsid();
  closefrom(0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (; getppid() == parent; usleep(kTimeBetweenLooks)) {
    if (!is_stopped(child)) kill(parent, SIGCONT);
  }
  _exit(0);
}

// Takes a pending SIGCONT, which would otherwise be passed on to the child.
bool was_continued() {
  const sigset_t only = set_of(SIGCONT);
  const timespec no_wait{};
  return sigtimedwait(&only, nullptr, &no_wait) == SIGCONT;
}

// A child that has made a process group of its own, as an interactive shell does, would have led the job
// without gyre. So it gets the terminal whenever the job has it. Returns whether it has now got it.
bool pass_terminal_to(pid_t group) {
  const UniqueFd terminal(open("/dev/tty", O_RDWR | O_CLOEXEC));
  return group != getpgrp() && tcgetpgrp(terminal.get()) == getpgrp() &&
         tcsetpgrp(terminal.get(), group) == 0;
}

}  // namespace

void take_default_action(int signal) {
  const sigset_t only = set_of(signal);
  std::signal(signal, SIG_DFL);
  raise(signal);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  sigprocmask(SIG_BLOCK, &only, nullptr);
}

void stop_along_with(pid_t child, int signal) {
  const pid_t group = getpgid(child);
  const bool lacks_only_terminal = (signal == SIGTTIN || signal == SIGTTOU) && pass_terminal_to(group);
  if (!lacks_only_terminal) {
    const pid_t watcher = start_watcher(child);
    if (watcher < 0) return;
    take_default_action(signal);
    kill(watcher, SIGKILL);
    waitpid(watcher, nullptr, 0);
    // The first process of a container cannot stop itself. Where the kernel drops any other stop signal,
    // because no shell controls the job, it would have dropped the child's too.
    if (!was_continued() && signal == SIGSTOP) return;
    pass_terminal_to(group);
  }
  // Unless the child has been continued or has ended meanwhile.
  siginfo_t news{};
  waitid(P_PID, child, &news, WCONTINUED | WEXITED | WSTOPPED | WNOHANG | WNOWAIT);
  if (news.si_pid == 0) kill(group == child ? -group : child, SIGCONT);
}

}  // namespace gyre::cli
