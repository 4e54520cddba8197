#include "profiler/agent/exit.h"

#include <cxxabi.h>
#include <linux/futex.h>

#include <cstdio>

#include "platform/signal_safe/clock.h"
#include "profiler/agent/connection.h"
#include "profiler/agent/next.h"
#include "profiler/agent/sampler.h"

namespace gyre::agent {
namespace {

constexpr int64_t kPatience = 30 * clock::kSecond;

std::atomic<pid_t> exiting_process;

bool waits_at_exit() { return connection.invitation.waits_at_exit != 0 && recording_state() != buffer::RecordingState::kEnded && is_first_process(); }

void wait_for_file(buffer::EventKind kind) {
  const bool answered = request({kind}, kPatience) != ETIMEDOUT;
  buffer::ChannelHeader& header = connection.channel.header();
  const size_t size = std::min<size_t>(header.notice_size.exchange(0), sizeof header.notice);
  if (size > 0) say({header.notice, size});
  if (!answered) say("gyre: the collector is gone or does not answer; the profile may be missing\n");
}

// Without gyre the other threads would be dead by now. Left running through the wait, they could use
// what the program's destructors have just destroyed.
void stop_other_threads() {
  const pid_t self = sys::thread_id();
  for (const ThreadState* thread = first_thread_state(); thread != nullptr; thread = thread->next) {
    if (const pid_t tid = thread->tid; tid > 0 && tid != self)
      sys::call(SYS_tgkill, connection.pid, tid, kClockSignal);
  }
}

// A stopped thread may hold any lock, so what is left of exit() is done before the wait.
void on_last_exit_handler(int status, void* /*unused*/) {
  if (!waits_at_exit()) return;
  abi::__cxa_finalize(nullptr);
  fcloseall();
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
  if (exiting_process.exchange(connection.pid) == connection.pid) rest_if_exiting();
  stop_other_threads();
  wait_for_file(buffer::EventKind::kExit);
}

void wait_for_file_before_leaving() {
  if (waits_at_exit()) wait_for_file(buffer::EventKind::kLeave);
}

void rest_if_exiting() {
  const pid_t pid = exiting_process.load(std::memory_order_relaxed);
  if (pid == 0 || pid != connection.pid || is_vfork_child()) return;
  for (;;) sys::call(SYS_futex, &exiting_process, FUTEX_WAIT_PRIVATE, pid, nullptr);
}

}  // namespace gyre::agent
