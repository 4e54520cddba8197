// The wrappers of system(), popen() and wordexp(). libc starts their shell with internal calls, which bypass
// the wrappers of exec and posix_spawn.
#include <paths.h>
#include <sys/wait.h>

#include "profiler/agent/linking/next.h"
#include "profiler/agent/processes/new_program.h"
#include "profiler/agent/signals/brief_lock.h"
#include "profiler/agent/threads/signal_masks.h"

// pthread_cleanup_push and _pop call these, which were in libpthread before glibc 2.34.
#pragma weak __pthread_register_cancel
#pragma weak __pthread_unregister_cancel

using namespace gyre::agent;

namespace {

// Runs popen() or wordexp() with the signal state that the shell should inherit. If that makes the kernel
// ignore a signal, thread cancellation is disabled, as POSIX allows here: it would skip the destructor that
// restores gyre's handler.
template <class Run>
auto run_uncancelled(Run run) {
  int cancel_state = 0;
  const bool must_finish = program_ignores_intercepted_signal();
  if (must_finish) pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  correct_own_invitation();
  const auto result = (ScopedTrueSignalState(), run());
  if (must_finish) pthread_setcancelstate(cancel_state, nullptr);
  return result;
}

// POSIX has system() ignore these signals for as long as any thread is inside it.
constexpr int kTerminalSignals[] = {SIGINT, SIGQUIT};
struct sigaction terminal_actions[std::size(kTerminalSignals)];
int waiting_threads = 0;
std::atomic<pid_t> terminal_lock;

// Returns the signals that must be reset to their default action in the shell.
sigset_t ignore_terminal_signals() {
  const ScopedBriefLock lock(terminal_lock);
  struct sigaction ignore {};
  ignore.sa_handler = SIG_IGN;
  sigset_t changed{};
  for (size_t i = 0; i < std::size(kTerminalSignals); ++i) {
    if (waiting_threads == 0) change_programs_action(kTerminalSignals[i], &ignore, &terminal_actions[i]);
    if (terminal_actions[i].sa_handler != SIG_IGN) sigaddset(&changed, kTerminalSignals[i]);
  }
  ++waiting_threads;
  return changed;
}

void restore_terminal_signals() {
  const ScopedBriefLock lock(terminal_lock);
  if (--waiting_threads != 0) return;
  for (size_t i = 0; i < std::size(kTerminalSignals); ++i)
    change_programs_action(kTerminalSignals[i], &terminal_actions[i], nullptr);
}

void on_cancellation(void* shell) {
  const pid_t pid = *static_cast<pid_t*>(shell);
  gyre::sys::call(SYS_kill, pid, SIGKILL);
  while (gyre::sys::call(SYS_wait4, pid, nullptr, 0, nullptr) == -EINTR) continue;
  restore_terminal_signals();
}

int wait_for_shell(pid_t shell) {
  int status = -1;
  while (waitpid(shell, &status, 0) < 0 && errno == EINTR) continue;
  return status;
}

int wait_for_shell_or_cancellation(pid_t shell) {
  if (__pthread_register_cancel == nullptr) return wait_for_shell(shell);
  int status = -1;
  pthread_cleanup_push(on_cancellation, &shell);
  status = wait_for_shell(shell);
  pthread_cleanup_pop(0);
  return status;
}

// An implementation of system() as POSIX describes it. Unlike with libc's, gyre's handlers are restored as
// soon as the shell has been spawned.
int run_shell(const char* command) {
  const sigset_t defaults = ignore_terminal_signals();
  sigset_t child_signal{};
  sigset_t mask{};
  sigaddset(&child_signal, SIGCHLD);
  change_programs_mask(SIG_BLOCK, &child_signal, &mask);

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &mask);
  posix_spawnattr_setsigdefault(&attributes, &defaults);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  const char* arguments[] = {"sh", "-c", "--", command, nullptr};
  pid_t shell = 0;
  const int error = run_program(environ, [&](Strings inherited) {
    return next::posix_spawn(&shell, _PATH_BSHELL, nullptr, &attributes, const_cast<Strings>(arguments),
                             inherited);
  });
  const int status = error == 0 ? wait_for_shell_or_cancellation(shell) : W_EXITCODE(127, 0);

  restore_terminal_signals();
  change_programs_mask(SIG_SETMASK, &mask, nullptr);
  if (error != 0) errno = error;
  return status;
}

FILE* open_pipe(const char* command, const char* mode) {
  const int64_t since = gyre::clock::now();
  FILE* pipe = run_uncancelled([&] { return next::popen(command, mode); });
  if (pipe != nullptr) announce_shell(since);
  return pipe;
}

}  // namespace

GYRE_EXPORT int system(const char* command) {
  if (command == nullptr) return next::system(command);
  announce_shell(gyre::clock::now());
  // libc's system() returns only when the command ends. If the program ignores the clock signal, it would be
  // really ignored until then, and no thread would be sampled.
  if (program_ignores_intercepted_signal()) return run_shell(command);
  correct_own_invitation();
  const ScopedTrueSignalState true_state;
  return next::system(command);
}

GYRE_EXPORT FILE* popen(const char* command, const char* mode) { return open_pipe(command, mode); }
GYRE_EXPORT FILE* _IO_popen(const char* command, const char* mode) { return open_pipe(command, mode); }

GYRE_EXPORT int wordexp(const char* words, wordexp_t* result, int flags) {
  const std::string_view text = words;
  const bool may_run_command =
      (flags & WRDE_NOCMD) == 0 && (text.find('`') != text.npos || text.find("$(") != text.npos);
  if (!may_run_command) return next::wordexp(words, result, flags);
  return run_uncancelled([&] { return next::wordexp(words, result, flags); });
}
