#pragma once

#include <optional>

#include "profiler/collector/sources/absences/scheduler_reading.h"

namespace gyre::collector {

// Finds a thread's absences from the scheduler's counts alone.
//
// While a blocked thread's counts stay the same, its wait goes on. Between two other readings, what the
// thread did not spend running or queued it spent blocked. That is exact if it is blocked at both. Otherwise
// the counts lag: running time by up to a tick, and queued time by all of the present wait for a CPU. So a
// period ends where the thread is seen blocked, or failing that, at the reading that lags least.
class CountedAbsences {
 public:
  explicit CountedAbsences(const SchedulerReading& first)
      : base_(first), last_(first), settled_(first.time) {}

  // For the time from `start` until the first reading, of which only the counts of a whole life tell.
  static void estimate_before(const SchedulerReading& first, int64_t start, Absences& out);

  void add(const SchedulerReading& reading, Absences& out);
  // Gives out all the time up to the last reading.
  void flush(Absences& out);
  // The thread has ended, some time after the last reading.
  void finish(int64_t end, Absences& out);

 private:
  int64_t unexplained_at(const SchedulerReading& reading) const;
  void end_wait(int64_t end, Absences& out);
  void end_period(SchedulerReading reading, Absences& out);

  SchedulerReading base_;  // its counts are those of `settled_`
  SchedulerReading last_;
  int64_t settled_;  // all the time before this has been given out
  std::optional<SchedulerReading> least_lagging_;
  Absence last_period_{0, 1, 0, 0, Absence::kCounted};
};

}  // namespace gyre::collector
