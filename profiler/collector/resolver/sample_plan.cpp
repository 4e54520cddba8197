#include "profiler/collector/resolver/sample_plan.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace gyre::collector {
namespace {

// Samples beyond one a span. Firefox Profiler must hold the whole file in one JavaScript string.
constexpr int64_t kWaitSampleBudget = 1'000'000;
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

SamplePlan::SamplePlan(const Snapshot& snapshot, int64_t interval)
    : window_(snapshot.window), interval_(interval) {
  Lengths waits, work;
  for (const auto& segment : snapshot.segments) {
    for (const auto& [serial, track] : segment->tracks) {
      for (const Span& whole : track.spans) {
        const auto span = clip(whole);
        if (span && span->duration > interval) ++(span->is_wait() ? waits : work)[span->duration / interval];
      }
    }
  }
  most_samples_of_wait_ = most_samples_per_span(waits, kWaitSampleBudget);
  most_samples_of_work_ = most_samples_per_span(work, kWorkSampleBudget);
}

// The part of a span that is in the window. CPU time counts whole, where its sample was taken.
std::optional<Span> SamplePlan::clip(Span span) const {
  if (!span.is_wait()) return window_.holds(span.time) ? std::optional(span) : std::nullopt;
  const int64_t start =
      window_.first_segment ? span.time - span.duration : std::max(span.time - span.duration, window_.from);
  span.time = std::min(span.time, window_.to);
  span.duration = span.time - start;
  return span.duration > 0 ? std::optional(span) : std::nullopt;
}

int64_t SamplePlan::most_samples_of(const PlacedSpan& placed) const {
  if (!placed.span.is_wait()) return most_samples_of_work_;
  if (placed.whole_duration / interval_ < most_samples_of_wait_) return most_samples_of_wait_;
  const double share = static_cast<double>(placed.span.duration) / placed.whole_duration;
  return std::max<int64_t>(1, std::llround(share * most_samples_of_wait_));
}

void SamplePlan::for_each_span(const Snapshot::Thread& thread, size_t batch,
                               const std::function<void(const PlacedSpan&, int64_t)>& visit) const {
  const int64_t end = std::min(window_.to, thread.info.end != 0 ? thread.info.end : INT64_MAX);
  int64_t last_time = INT64_MIN;
  // What is left over from a span goes to the next of its kind, so that the samples add up.
  int64_t carried[2] = {interval_ / 2, interval_ / 2};
  std::vector<PlacedSpan> spans;
  const auto visit_batch = [&](int64_t until) {
    const int64_t from = std::max({window_.from, thread.info.start, last_time});
    spans = place_waits(std::move(spans), from, until, interval_);
    for (PlacedSpan& placed : spans) {
      // Spans are stored nearly in order of time, so a few may be older than the end of the batch before.
      last_time = placed.span.time = std::max(placed.span.time, last_time);
      int64_t& carry = carried[placed.span.is_wait() ? 1 : 0];
      carry += placed.span.duration;
      visit(placed, carry / interval_);
      carry %= interval_;
    }
    spans.clear();
  };
  for (const auto& [segment, track] : thread.parts) {
    for (const Span& span : track->spans) {
      if (const auto clipped = clip(span)) spans.push_back({*clipped, segment, clipped->duration});
      if (spans.size() == batch) visit_batch(std::min(end, spans.back().span.time));
    }
  }
  visit_batch(end);
}

}  // namespace gyre::collector
