#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "profiler/buffer/profile_entry.h"

namespace gyre::agent {

// Decides how much CPU time each of a thread's samples stands for, so that they add up to the thread's CPU
// clock.
//
// The perf clock fires once an interval, but only in user mode, so each of its samples stands for one
// interval. The CPU time that those samples leave unexplained was spent in the kernel. It goes to the next
// signal of the CPU timer that follows a system call or a page fault. Without a perf clock, each timer signal
// takes all the unexplained time.
//
// A "step" is the CPU time between two timer signals: the interval, or the kernel's tick if that is longer.
class CpuAccount {
 public:
  struct Share {
    buffer::SampleKind kind;
    int64_t duration;  // no sample is written unless this is positive
  };

  struct Tick {
    int64_t cpu_time;     // negative if a seccomp filter forbids reading it
    int64_t user_time;    // as the kernel counts it, in whole ticks
    int64_t kernel_time;  // also in whole ticks; negative if it was not read
    bool follows_system_call;
    int64_t wall_time = 0;
    bool follows_sample = false;  // so closely that the kernel was most likely busy with that signal
  };

  void start(int64_t interval, int64_t step, int64_t cpu_time, int64_t user_time) {
    *this = {};
    interval_ = interval;
    step_ = step;
    explained_ = last_cpu_time_ = cpu_time;
    last_user_time_ = user_time;
    last_kernel_time_ = -1;
  }

  bool needs_kernel_time() const { return !has_perf_; }

  // `read_tick()` reads the thread's clocks.
  template <class ReadTick>
  Share on_perf_clock(ReadTick read_tick) {
    int64_t duration = interval_;
    // The first sample also stands for the time since the timer's last, which is long on a busy machine.
    if (!std::exchange(has_perf_, true)) {
      const Tick tick = read_tick();
      if (tick.user_time - last_user_time_ <= kStepsWhenBlocked * step_)
        duration = std::max(duration, tick.cpu_time - std::max(explained_, last_cpu_time_));
    }
    user_time_without_perf_ = 0;
    sampled_by_perf_ += duration;
    return take(buffer::SampleKind::kPerfClock, duration);
  }

  // `count_faults()` gives the thread's page faults so far.
  template <class CountFaults>
  Share on_timer(const Tick& tick, CountFaults count_faults) {
    using enum buffer::SampleKind;
    const buffer::SampleKind plain = tick.follows_system_call ? kSystemCall : kCpuTimer;
    if (tick.cpu_time < 0) return {plain, perf_is_alive(step_) && plain == kCpuTimer ? 0 : step_};

    const int64_t user_time = tick.user_time - std::exchange(last_user_time_, tick.user_time);
    // The total is kept near the CPU clock. The perf clock drifts against it, and time that went unexplained
    // long ago should not be charged to the present stack.
    const int64_t since_last_tick = tick.cpu_time - std::exchange(last_cpu_time_, tick.cpu_time);
    // On a busy machine, a thread that runs in short bursts meets a tick much less often than once a step.
    recent_gap_ = std::max({step_, since_last_tick, recent_gap_ - recent_gap_ / kMostStepsBehind});
    explained_ = std::clamp(explained_, tick.cpu_time - since_last_tick - kMostStepsBehind * recent_gap_,
                            tick.cpu_time + kMostSamplesAhead * (has_perf_ ? interval_ : step_));
    const int64_t unexplained = tick.cpu_time - explained_;
    const int64_t wall_time = tick.wall_time - std::exchange(last_wall_time_, tick.wall_time);
    const int64_t unsampled = since_last_tick - std::exchange(sampled_by_perf_, 0);
    const int64_t last_kernel_time = std::exchange(last_kernel_time_, tick.kernel_time);
    const int64_t ticks_in_kernel =
        std::min(tick.kernel_time, last_kernel_time) >= 0 ? tick.kernel_time - last_kernel_time : -1;
    if (ticks_in_kernel >= 0) average_ticks(since_last_tick, user_time + ticks_in_kernel);
    const bool had_perf = has_perf_;
    const bool has_perf = perf_is_alive(user_time);

    if (std::min(user_time, unexplained) > kStepsWhenBlocked * step_) return take(kNotSampled, unexplained);
    // The CPU time between a thread's last timer signal and its exit is never sampled. To make up for it on
    // average, the first signal counts as at least a whole step.
    if (!had_perf && !std::exchange(has_ticked_, true)) {
      explained_ = tick.cpu_time;
      return {plain, std::max(unexplained, step_)};
    }
    if (tick.follows_system_call) {
      // The signal arrives when the system call returns, so the unexplained time includes user time from
      // before the call. A perf clock has accounted for that already. Without one, the call is charged only
      // the ticks that the kernel counted in kernel mode.
      if (has_perf || interval_ >= step_ || ticks_in_kernel <= 0) return take(kSystemCall, unexplained);
      return take(kSystemCall,
                  static_cast<int64_t>(__int128{ticks_in_kernel} * recent_cpu_time_ / recent_ticks_));
    }
    if (user_time < since_last_tick / 2 && unexplained > 0 && !tick.follows_sample &&
        is_faulting(count_faults(), tick.cpu_time))
      return take(kPageFault, unexplained);
    if (!has_perf) return take(kCpuTimer, unexplained);
    // A thread that has had the CPU for several steps with no signal has stood still at this instruction: a
    // hypervisor has held the CPU, or the kernel has served interrupts.
    const bool has_stalled = unsampled > kStepsOfStall * step_ && unsampled > wall_time / 2;
    return take(kCpuTimer, has_stalled ? std::min(unsampled, unexplained) : 0);
  }

 private:
  // The samples' total may lag the CPU clock by this many steps, or lead it by this many samples. More is
  // written off.
  static constexpr int64_t kMostStepsBehind = 5, kMostSamplesAhead = 2;
  // Each tick in user mode sends a signal. After more steps than this with none, the signal was blocked.
  static constexpr int64_t kStepsWhenBlocked = 5;
  // After more steps than this in user mode with no perf signal, the thread has lost its perf clock. One that
  // is mostly in the kernel can miss a few by chance.
  static constexpr int64_t kStepsWithoutPerf = 3;
  static constexpr int64_t kStepsOfStall = 2;
  // The page faults that do not show a faulting thread: a few at any time, and those of writing each sample.
  static constexpr int64_t kStrayFaults = 4, kFaultsOfSample = 2;
  // The moving averages of `average_ticks` reach back about this many signals.
  static constexpr int64_t kSignalsAveraged = 33;

  // Keeps moving averages whose ratio is the real CPU time for each tick. The kernel charges a whole tick to
  // the thread that is running, even if other threads had part of that time.
  void average_ticks(int64_t cpu_time, int64_t ticks) {
    recent_cpu_time_ += cpu_time - recent_cpu_time_ / kSignalsAveraged;
    recent_ticks_ = std::max<int64_t>(recent_ticks_ + ticks - recent_ticks_ / kSignalsAveraged, 1);
  }

  bool perf_is_alive(int64_t user_time) {
    user_time_without_perf_ += user_time;
    if (user_time_without_perf_ > kStepsWithoutPerf * step_) has_perf_ = false;
    return has_perf_;
  }

  // Whether the thread has had enough page faults to explain its kernel time. A tick can also fall in an
  // interrupt, or in the delivery of a signal.
  bool is_faulting(int64_t faults, int64_t cpu_time) {
    const int64_t intervals = (cpu_time - std::exchange(faults_counted_at_, cpu_time)) / interval_;
    return faults - std::exchange(faults_, faults) > kStrayFaults + kFaultsOfSample * intervals;
  }

  Share take(buffer::SampleKind kind, int64_t duration) {
    explained_ += std::max<int64_t>(duration, 0);
    return {kind, duration};
  }

  int64_t interval_;
  int64_t step_;
  int64_t explained_;  // the CPU time that has been given to samples or written off
  int64_t last_cpu_time_;
  int64_t last_wall_time_;
  int64_t sampled_by_perf_;  // since the last timer signal
  int64_t recent_gap_;       // the longest CPU time between two of the last few timer signals
  int64_t last_user_time_;
  int64_t last_kernel_time_;
  int64_t user_time_without_perf_;
  int64_t faults_;
  int64_t faults_counted_at_;
  int64_t recent_cpu_time_;
  int64_t recent_ticks_;
  bool has_perf_;
  bool has_ticked_;
};

}  // namespace gyre::agent
