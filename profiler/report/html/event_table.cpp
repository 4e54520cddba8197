#include "profiler/report/html/event_table.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "profiler/model/waits.h"

namespace gyre::report {
namespace {

constexpr double kFewestTicks = 1000;
constexpr double kMostTicks = 1e9;
constexpr double kMostUnmergedSamples = 1.5e6;

// A damaged file may have any time.
int64_t nanoseconds_in(double milliseconds) {
  constexpr double kLongest = 0x1p60;
  return std::isnan(milliseconds) ? 0 : std::llround(std::clamp(milliseconds * 1e6, -kLongest, kLongest));
}

int64_t quotient_rounded_down(int64_t dividend, int64_t divisor) {
  return dividend / divisor - (dividend % divisor < 0 ? 1 : 0);
}

}  // namespace

Ticks::Ticks(const Selection& selection) {
  const auto files = selection.files();
  const int64_t start = nanoseconds_in(
      std::max(std::ranges::min(files, {}, &model::File::start)->start, selection.filter().from));
  const int64_t end = std::max(
      start,
      nanoseconds_in(std::min(std::ranges::max(files, {}, &model::File::end)->end, selection.filter().to)));
  double samples = 0;
  for (uint32_t thread = 0; thread < selection.profile().threads.size(); ++thread)
    samples += selection.has_thread(thread) ? selection.profile().threads[thread].spans.size() : 0;

  const auto length = static_cast<double>(end - start);
  const double merged_samples = samples > kMostUnmergedSamples ? 10 * samples / kMostUnmergedSamples : 1;
  // A measured interval can be a little short of a round one.
  const double wanted = 1.1e6 * selection.scale(kSamples).interval * merged_samples;
  const double longest = std::max(10 * length / kMostTicks, std::min(length / kFewestTicks, wanted));
  while (10.0 * nanoseconds <= longest) nanoseconds *= 10;
  first = quotient_rounded_down(start, nanoseconds);
  count = quotient_rounded_down(end, nanoseconds) - first + 1;
}

uint32_t Ticks::of(double milliseconds) const {
  return std::clamp<int64_t>(quotient_rounded_down(nanoseconds_in(milliseconds), nanoseconds) - first, 0,
                             count - 1);
}

EventTable::EventTable(const Selection& selection, const std::vector<PageMetric>& metrics, const Ticks& ticks,
                       const StackForest& forest) {
  const Profile& profile = selection.profile();
  model::Interner<Row> found;
  for (const PageMetric& metric : metrics) {
    std::vector<double>& column = columns.emplace_back();
    selection.for_each(metric.measured, [&](const Event& event) {
      if (metric.is_only_waits && (profile.category(event.stack).kind != model::FrameKind::kWait ||
                                   model::is_idle(profile, event.stack)))
        return;
      const uint32_t row = found.intern({event.thread, ticks.of(event.time), forest.node_of(event.stack)});
      column.resize(found.size());
      column[row] += event.value;
    });
  }
  found.forget_indices();

  std::vector<uint32_t> order(found.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](uint32_t row) { return found[row]; });
  rows.reserve(order.size());
  for (const uint32_t row : order) rows.push_back(found[row]);
  for (std::vector<double>& column : columns) {
    column.resize(order.size());
    std::vector<double> sorted(order.size());
    std::ranges::transform(order, sorted.begin(), [&](uint32_t row) { return column[row]; });
    column = std::move(sorted);
  }
}

}  // namespace gyre::report
