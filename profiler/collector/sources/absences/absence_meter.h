#pragma once

#include <variant>

#include "profiler/collector/sources/absences/counted_absences.h"
#include "profiler/collector/sources/absences/exact_absences.h"

namespace gyre::collector {

// Measures when one thread is off the CPU: exactly while it has a log of its context switches, and by the
// scheduler's counts otherwise. A thread does without a log if logging its switches would slow it down, if it
// is idle while locked memory is scarce, or if the system refuses.
class AbsenceMeter {
 public:
  // `start` is when the thread's part of the recording began.
  AbsenceMeter(const SchedulerReading& first, int64_t start, Absences& out);

  const SchedulerReading& last() const { return last_; }
  // Whether a perf clock would slow the thread down much, as it is stopped and started at each switch.
  bool switches_often() const { return last_.time < switches_often_until_; }
  // Whether it has done little else for a while, so that even an inherited perf event slows it.
  bool only_switches() const;
  bool has_log() const { return std::holds_alternative<ExactAbsences>(method_); }
  // Whether the log shows that the thread has not run since the last reading, at which it was blocked.
  bool is_still_blocked() const { return has_log() && last_.is_blocked && log_->is_empty(); }

  bool wants_log(int64_t now) const;
  // Call it before a reading is taken.
  void open_log(pid_t pid, pid_t tid, int64_t now);

  void add(const SchedulerReading& reading, Absences& out);
  // Gives out all the time up to the last reading.
  void flush(Absences& out);
  // The thread has ended, or its program has, or nothing more will be asked.
  void finish(int64_t end, Absences& out);

 private:
  void measure_rate(const SchedulerReading& reading);
  bool should_close_log(int64_t now) const;
  void close_log(Absences& out);

  std::variant<CountedAbsences, ExactAbsences> method_;
  std::unique_ptr<SwitchLog> log_;
  SchedulerReading last_;
  SchedulerReading rate_base_;
  double rate_ = 0;
  int64_t switches_often_until_ = 0;
  int64_t only_switches_since_ = INT64_MAX;
  int64_t last_active_ = 0;
  int64_t next_log_ = INT64_MAX;  // when one may be opened
  size_t least_log_bytes_ = 0;
};

}  // namespace gyre::collector
