#include "profiler/agent/threads/thread_clocks.h"

#include "platform/signal_safe/clock.h"
#include "profiler/agent/connection/connection.h"

namespace gyre::agent {
namespace {

using buffer::RecordingState;

constexpr int64_t kSlowPeriod = 10 * clock::kMillisecond;
// The shortest delay. A timer that was due at once would fire inside timer_settime, and sample gyre's own
// code.
constexpr int64_t kSoon = 20 * clock::kMicrosecond;

void set_timer(ThreadState& thread, int64_t first, int64_t period) {
  const itimerspec setting{clock::to_timespec(period), clock::to_timespec(first)};
  if (sys::call(SYS_timer_settime, thread.own.timer, 0, &setting, nullptr) == 0)
    thread.own.timer_period = period;
}

// The timer's id, or -1.
int new_timer(pid_t tid, int signal) {
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = signal;
  event.sigev_value.sival_ptr = reinterpret_cast<void*>(kTimerCookie);
  event._sigev_un._tid = tid;
  int timer = -1;
  return sys::call(SYS_timer_create, clock::thread_cpu_clock(tid), &event, &timer) == 0 ? timer : -1;
}

}  // namespace

bool is_clock_signal(const siginfo_t& info) {
  return may_be_clock_signal(info.si_signo) &&
         (is_from_gyres_timer(info) ||
          (info.si_code == POLL_IN && info.si_fd == connection.invitation().perf_descriptor));
}

void set_timer_for(ThreadState& thread, RecordingState state) {
  ThreadState::Fields& own = thread.own;
  const int64_t interval = connection.invitation().interval;
  if (own.mask.defers_programs_signal) return;
  if (state == RecordingState::kEnded) {
    pause_timer(thread);
  } else if (state == RecordingState::kStopped) {
    if (own.sampling || own.timer_period != kSlowPeriod) resume_timer(thread);
  } else if (!own.sampling) {
    const int64_t tick = clock::tick();
    own.account.start(interval, std::max(interval, tick), clock::thread_cpu_time(),
                      clock::thread_user_time());
    own.sampling = true;
    // The first expiry is delayed at random, so that a thread which lives for less than an interval is
    // sampled in proportion to its CPU time.
    const int64_t phase = interval > tick ? clock::now() * uint64_t{2654435761} % (interval - tick) : 0;
    set_timer(thread, kSoon + phase, interval);
  }
}

bool create_timer(ThreadState& thread) {
  thread.own.timer_period = 0;
  thread.own.sampling = false;
  thread.own.timer = new_timer(thread.tid, thread.own.mask.clock_signal());
  return thread.own.timer >= 0;
}

bool move_timer(ThreadState& thread) {
  const int timer =
      new_timer(thread.tid, thread.own.mask.uses_spare_signal ? kClockSignal : kSpareClockSignal);
  if (timer < 0) return false;
  delete_timer(thread);
  thread.own.timer = timer;
  if (thread.own.timer_period != 0) set_timer(thread, kSoon, thread.own.timer_period);
  return true;
}

void allow_perf_clock(ThreadState& thread) {
  if (thread.own.perf_permission == PerfPermission::kNone &&
      post({.kind = buffer::EventKind::kAllowPerf,
            .tid = static_cast<uint32_t>(thread.tid),
            .value = static_cast<uint64_t>(thread.own.mask.clock_signal())})) {
    thread.own.perf_permission = PerfPermission::kGiven;
  }
}

void drop_perf_clock(ThreadState& thread) {
  if (thread.own.perf_permission != PerfPermission::kGiven || recording_state() == RecordingState::kEnded)
    return;
  const int error = request({.kind = buffer::EventKind::kDropPerf, .tid = static_cast<uint32_t>(thread.tid)},
                            [](int64_t waited) { return waited < 200 * clock::kMillisecond; });
  thread.own.perf_permission = error == 0 ? PerfPermission::kNone : PerfPermission::kWithdrawnForGood;
}

void delete_timer(ThreadState& thread) {
  if (thread.own.timer >= 0) sys::call(SYS_timer_delete, std::exchange(thread.own.timer, -1));
}

void pause_timer(ThreadState& thread) {
  thread.own.sampling = false;
  if (thread.own.timer_period != 0) set_timer(thread, 0, 0);
}

void resume_timer(ThreadState& thread, int64_t delay) {
  thread.own.sampling = false;
  set_timer(thread, delay + (is_recording() ? kSoon : kSlowPeriod), kSlowPeriod);
}

void follow_recording_state(ThreadState& thread) {
  const ScopedSignalBlock block;
  set_timer_for(thread, recording_state());
}

}  // namespace gyre::agent
