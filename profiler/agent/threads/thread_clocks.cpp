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

}  // namespace

bool is_clock_signal(const siginfo_t& info) {
  return is_from_gyres_timer(info) ||
         (info.si_code == POLL_IN && info.si_fd == connection.invitation().perf_descriptor);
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
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = kClockSignal;
  event.sigev_value.sival_ptr = reinterpret_cast<void*>(kTimerCookie);
  event._sigev_un._tid = thread.tid;
  thread.own.timer = -1;
  thread.own.timer_period = 0;
  thread.own.sampling = false;
  return sys::call(SYS_timer_create, clock::thread_cpu_clock(thread.tid), &event, &thread.own.timer) == 0;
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
