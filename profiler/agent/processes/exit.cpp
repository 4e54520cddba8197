#include "profiler/agent/processes/exit.h"

#include <cxxabi.h>
#include <linux/futex.h>
#include <sys/ioctl.h>

#include <charconv>
#include <cstdio>

#include "platform/cpu/kernel_action.h"
#include "platform/signal_safe/clock.h"
#include "profiler/agent/connection/connection.h"
#include "profiler/agent/linking/next.h"
#include "profiler/agent/processes/statements.h"
#include "profiler/agent/threads/thread_state.h"

namespace gyre::agent {
namespace {

constexpr int64_t kQuietWait = clock::kSecond;
constexpr std::string_view kEraseLine = "\r\x1b[K";

std::atomic<pid_t> exiting_process;
std::atomic<int64_t> seconds_shown;  // in the progress line on the terminal; 0 if none is shown

bool waits_at_exit() {
  return connection.invitation().waits_at_exit != 0 && recording_state() != buffer::RecordingState::kEnded &&
         is_first_process();
}

bool is_in_foreground_of_terminal() {
  pid_t foreground = 0;
  return sys::call(SYS_ioctl, 2, TIOCGPGRP, &foreground) == 0 && foreground == sys::call(SYS_getpgid, 0);
}

// Consumes a pending SIGINT, and returns whether there was one. All signals are blocked during the exit, so
// Ctrl-C leaves it pending.
bool take_interrupt() {
  const SignalMask interrupt = signal_bit(SIGINT);
  const timespec no_wait{};
  return sys::call(SYS_rt_sigtimedwait, &interrupt, nullptr, &no_wait, sizeof interrupt) == SIGINT;
}

// Shows the seconds waited on a terminal, and returns whether to wait on. Ctrl-C ends the wait once the line
// is shown. An earlier one was meant for the program, and is dropped.
bool show_progress(int64_t waited) {
  if (waited < kQuietWait || !is_in_foreground_of_terminal()) return true;
  if (exiting_process == connection.pid && take_interrupt() && seconds_shown != 0) return false;
  const int64_t seconds = waited / clock::kSecond;
  if (seconds_shown.exchange(seconds) == seconds) return true;
  char digits[20];
  say(kEraseLine);
  say("gyre: writing the profile, ");
  say({digits, std::to_chars(digits, std::end(digits), seconds).ptr});
  say(" s");
  return true;
}

void wait_for_file(buffer::EventKind kind) {
  const bool answered = request({kind}, show_progress) != ETIMEDOUT;
  if (seconds_shown.exchange(0) != 0) say(kEraseLine);
  buffer::ChannelHeader& header = connection.channel().header();
  const size_t size = std::min<size_t>(header.notice_size.exchange(0), sizeof header.notice);
  if (size > 0) say({header.notice, size});
  if (!answered) say("gyre: the collector is gone or has not answered; the profile may be late or missing\n");
}

[[noreturn]] void sleep_for_ever() {
  for (;;) sys::call(SYS_futex, &exiting_process, FUTEX_WAIT_PRIVATE, exiting_process.load(), nullptr);
}

// Without gyre, the other threads would be dead by now. If they ran on during the wait, they could use
// objects that the program's destructors have just destroyed. So each is sent a signal whose handler never
// returns. glibc reserves that signal, so the program can neither block it nor wait for it.
void stop_other_threads() {
  constexpr int kSetIdSignal = 33;
  const cpu::KernelAction action{sleep_for_ever, SA_ONSTACK | cpu::KernelAction::kHasRestorer, sleep_for_ever,
                                 kAllSignals};
  const pid_t self = sys::thread_id();
  if (self < 0 || sys::call(SYS_rt_sigaction, kSetIdSignal, &action, nullptr, sizeof action.mask) != 0)
    return;
  for (const ThreadState* thread = first_thread_state(); thread != nullptr; thread = thread->next) {
    if (const pid_t tid = thread->tid; tid > 0 && tid != self)
      sys::call(SYS_tgkill, connection.pid, tid, kSetIdSignal);
  }
}

// A stopped thread may hold any lock. So the remaining steps of exit(), which take locks, are done here
// before the threads are stopped.
void on_last_exit_handler(int status, void* /*unused*/) {
  if (!waits_at_exit()) return state_exit(status);
  abi::__cxa_finalize(nullptr);
  fcloseall();
  state_exit(status);
  wait_for_file_at_exit();
  next::_exit(status);
}

}  // namespace

void register_exit_handler() {
  static std::atomic<bool> registered;
  if (!registered.exchange(true)) next::on_exit(on_last_exit_handler, nullptr);
}

void wait_for_file_at_exit() {
  if (!waits_at_exit()) return;
  change_signal_mask(SIG_SETMASK, kAllSignals);
  static thread_local constinit bool is_exiting_thread = false;
  // A signal handler can re-enter here if a seccomp filter has forbidden blocking the signals.
  if (std::exchange(is_exiting_thread, true)) return;
  if (exiting_process.exchange(connection.pid) == connection.pid) sleep_for_ever();
  stop_other_threads();
  wait_for_file(buffer::EventKind::kExit);
}

void wait_for_file_before_leaving() {
  if (waits_at_exit()) wait_for_file(buffer::EventKind::kLeave);
}

}  // namespace gyre::agent
