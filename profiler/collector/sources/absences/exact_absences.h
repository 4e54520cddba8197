#pragma once

#include <optional>

#include "platform/system/switch_log.h"
#include "profiler/collector/sources/absences/scheduler_reading.h"

namespace gyre::collector {

// Finds a thread's absences from its context switches.
//
// The switches do not tell when a blocked thread was woken, only when it got a CPU. The scheduler's count of
// queued time does, in total: what the preemptions since the last reading leave of it is shared among the
// ends of the waits. And a switch is logged some microseconds after the kernel has begun to count the
// thread's CPU time again. That overlap is taken off the absences, or wall time would have it twice.
class ExactAbsences {
 public:
  // The log must be older than `first`.
  explicit ExactAbsences(const SchedulerReading& first);

  void add(const SwitchLog::Switch& change);
  // Follows the switches up to the reading's time.
  void add(const SchedulerReading& reading, Absences& out);
  // Gives out all the time up to `time`. There must be no switch before then that has not been added.
  void flush(int64_t time, Absences& out);

 private:
  void share_delay(int64_t delay);
  void remove_overlap(const SchedulerReading& reading);

  int64_t settled_;                       // no absence that is still to come begins before this
  std::optional<SwitchLog::Switch> out_;  // while the thread is off the CPU
  bool is_known_;                         // whether it is
  Absences ended_;                        // since the last reading
  std::optional<int64_t> queued_;         // the part of the scheduler's count that has been explained
  std::optional<int64_t> running_;        // likewise
  int64_t in_ = 0;                        // when the thread last got a CPU
};

}  // namespace gyre::collector
