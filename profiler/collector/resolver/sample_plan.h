#pragma once

#include "profiler/collector/history/history.h"
#include "profiler/collector/resolver/thread_period.h"

namespace gyre::collector {

// How the spans of a snapshot count as samples, of one interval each. If they would make too many for Firefox
// Profiler to load, the longest spans are thinned.
class SamplePlan {
 public:
  SamplePlan(const Snapshot& snapshot, int64_t interval, int64_t wait_sample_budget);

  // Calls `visit` with each of a thread's spans, in order of time. No more than about `batch` spans are in
  // memory at once.
  void for_each_span(const Snapshot::Thread& thread, size_t batch,
                     const std::function<void(const PlacedSpan&)>& visit) const;
  int64_t samples_of(const PlacedSpan& placed) const;

 private:
  int64_t most_samples_of(const PlacedSpan& placed) const;

  Window window_;
  int64_t interval_;
  int64_t most_samples_of_wait_;
  int64_t most_samples_of_work_;
};

}  // namespace gyre::collector
