#pragma once

#include "platform/process/proc.h"
#include "platform/signal_safe/clock.h"
#include "profiler/collector/history/segment.h"

namespace gyre::collector {

// What a poll has found out about a thread.
struct SchedulerReading {
  int64_t time = 0;
  proc::SchedulerCounts counts = {};
  bool is_blocked = false;     // if so, the counts are exact
  int64_t times_blocked = -1;  // so far; negative if it was not read
};

using Absences = std::vector<Absence>;

// A woken thread always takes a moment to get a CPU. That stays part of its wait, unless it makes a
// difference.
inline bool is_negligible_delay(int64_t queued, int64_t blocked) {
  return queued < std::min(blocked / 50, clock::kMillisecond / 2);
}

}  // namespace gyre::collector
