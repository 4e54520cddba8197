#include "profiler/stopper/watched_thread.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "platform/cpu/raw_syscall.h"
#include "platform/signal_safe/clock.h"
#include "profiler/stopper/cut_transfer.h"

namespace gyre::stopper {
namespace {

// A thread that is woken in vain, and sleeps on in the same call, uses less CPU time than this.
constexpr int64_t kLeastWork = 100 * clock::kMicrosecond;
// A process that has used less than this may be on its way from fork to exec. A setuid program that is
// executed during a stop does not get its privilege.
constexpr int64_t kLeastAge = 2 * clock::kMillisecond;

bool only_waits(int64_t call) {
  constexpr int64_t kWaits[] = {SYS_futex,          SYS_nanosleep,    SYS_clock_nanosleep, cpu::kPoll,
                                SYS_ppoll,          cpu::kSelect,     SYS_pselect6,        cpu::kEpollWait,
                                SYS_epoll_pwait,    SYS_epoll_pwait2, SYS_wait4,           SYS_waitid,
                                SYS_rt_sigtimedwait};
  return std::ranges::count(kWaits, call) != 0;
}

}  // namespace

WatchedThread::WatchedThread(const Order& order)
    : order(order),
      schedstat_(open(fmt::format("/proc/{}/task/{}/schedstat", order.pid, order.tid).c_str(),
                      O_RDONLY | O_CLOEXEC)),
      counts_(read_counts()),
      sampled_(order.cpu_time) {}

proc::SchedulerCounts WatchedThread::read_counts() const {
  char text[96];
  const ssize_t size = pread(schedstat_.get(), text, sizeof text, 0);
  return proc::parse_schedstat({text, static_cast<size_t>(std::max<ssize_t>(size, 0))});
}

bool WatchedThread::is_at_work() {
  const proc::SchedulerCounts before = std::exchange(counts_, read_counts());
  const int64_t ran = counts_.running - before.running;
  // The time of a thread that has just got a CPU is not counted until the next tick.
  const bool has_just_begun = ran == 0 && counts_.slices > before.slices;
  if ((ran < kLeastWork && !has_just_begun) || counts_.running < kLeastAge) return false;
  const std::string status = proc::status(order.pid, order.tid);
  const auto has_grown = [&](uint64_t& count, std::string_view key) {
    const uint64_t last = std::exchange(count, proc::number_in(status, key));
    return count > last;
  };
  has_slept_ = has_grown(sleeps_, "voluntary_ctxt_switches");
  was_preempted_ = has_grown(preemptions_, "nonvoluntary_ctxt_switches");
  return proc::state_in(status) == 'R';
}

bool WatchedThread::can_be_stopped() {
  if (!TracedRegisters::kForgetsSystemCall) return true;
  struct stat program {};
  // If this fails, so will the stop, which can tell why.
  if (stat(fmt::format("/proc/{}/exe", order.tid).c_str(), &program) != 0) return true;
  if (program.st_ino != fit_program_ && !can_repeat_calls(order.pid, order.tid)) return false;
  fit_program_ = program.st_ino;
  return true;
}

int64_t WatchedThread::note_stop(const TracedRegisters& registers) {
  const proc::SchedulerCounts before = std::exchange(counts_, read_counts());
  ++sleeps_;  // the stop counts as one
  const int64_t call = registers.system_call();
  const bool was_waking =
      call >= 0 && has_slept_ && counts_.slices > before.slices && (!was_preempted_ || only_waits(call));
  return was_waking || registers.is_interrupted_call() ? 0 : counts_.running - sampled_;
}

}  // namespace gyre::stopper
