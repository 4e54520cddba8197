#include "profiler/collector/resolver/sample_plan.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "profiler/collector/resolver/period_reader.h"
#include "profiler/collector/resolver/timeline.h"

namespace gyre::collector {
namespace {

// Samples beyond one a span. Firefox Profiler must hold the whole file in one JavaScript string.
constexpr int64_t kWorkSampleBudget = 8'000'000;

// The number of spans of each length in intervals.
using Lengths = std::map<int64_t, int64_t>;

// The largest number of samples per span that keeps their total within the budget.
int64_t most_samples_per_span(const Lengths& lengths, int64_t budget) {
  int64_t spans_left = 0;
  for (const auto& [length, count] : lengths) spans_left += count;
  for (const auto& [length, count] : lengths) {
    if (length > budget / spans_left) return std::max<int64_t>(budget / spans_left, 1);
    budget -= length * count;
    spans_left -= count;
  }
  return INT64_MAX;
}

}  // namespace

SamplePlan::SamplePlan(const Snapshot& snapshot, int64_t interval, int64_t wait_sample_budget)
    : window_(snapshot.window), interval_(interval) {
  Lengths waits, work;
  for (const auto& segment : snapshot.segments) {
    for (const auto& [serial, track] : segment->tracks) {
      for (const Span& span : track.spans) {
        if (span.duration > interval && window_.holds(span.time)) ++work[span.duration / interval];
      }
      for (const Absence& absence : track.absences) {
        const int64_t in_window = std::min(absence.end, window_.to) - std::max(absence.start, window_.from);
        const int64_t duration = std::min(absence.blocked + absence.queued, in_window);
        if (duration > interval) ++waits[duration / interval];
      }
    }
  }
  most_samples_of_wait_ = most_samples_per_span(waits, wait_sample_budget);
  most_samples_of_work_ = most_samples_per_span(work, kWorkSampleBudget);
}

int64_t SamplePlan::most_samples_of(const PlacedSpan& placed) const {
  if (!placed.span.is_wait()) return most_samples_of_work_;
  if (placed.whole_duration / interval_ < most_samples_of_wait_) return most_samples_of_wait_;
  const double share = static_cast<double>(placed.span.duration) / placed.whole_duration;
  return std::max<int64_t>(1, std::llround(share * most_samples_of_wait_));
}

// The samples of a thinned span stand for the same number of intervals, as far as they can.
int64_t SamplePlan::samples_of(const PlacedSpan& placed) const {
  const int64_t most = most_samples_of(placed);
  if (placed.intervals <= most) return placed.intervals;
  const int64_t weight = (placed.intervals + most - 1) / most;
  return (placed.intervals + weight - 1) / weight;
}

void SamplePlan::for_each_span(const Snapshot::Thread& thread, size_t batch,
                               const std::function<void(const PlacedSpan&)>& visit) const {
  PeriodReader reader(thread, window_, batch);
  int64_t last_time = INT64_MIN;
  while (auto period = reader.next()) {
    for (PlacedSpan& placed : lay_out(std::move(*period), interval_)) {
      // Spans are stored nearly in order of time, so a few may be older than the end of the period before.
      last_time = placed.span.time = std::max(placed.span.time, last_time);
      visit(placed);
    }
  }
}

}  // namespace gyre::collector
