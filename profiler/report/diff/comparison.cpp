#include "profiler/report/diff/comparison.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

namespace gyre::report {
namespace {

// The chance that sampling alone makes any of a set of values look changed.
constexpr double kFalseAlarmRate = 0.02;
constexpr double kSmallestTimePoints = 0.5;
constexpr double kSmallestMemoryPoints = 0.1;

// How many standard errors a change must reach, if so many values are looked at (Bonferroni's bound).
double critical_value(size_t values) {
  double z = 2;
  while (std::erfc(z / std::sqrt(2)) * values > kFalseAlarmRate) z += 0.01;
  return z + (z * z * z + z) / (4 * (kPieces - 1));  // from the normal distribution to Student's
}

ComparisonOptions settled(ComparisonOptions options) {
  options.absolute |= options.metric.is_memory();
  return options;
}

}  // namespace

Comparison::Comparison(const Selection& before, const Selection& after, ComparisonOptions options)
    : options_(settled(options)),
      before_weights_(before.weigh(options.metric)),
      after_weights_(after.weigh(options.metric)),
      tree_(before.profile(), {.by_name = true}, {&before_weights_, &after_weights_}),
      before_(tree_.self_values(before_weights_)),
      after_(tree_.self_values(after_weights_)),
      before_total_(total_value(before_weights_)),
      after_total_(total_value(after_weights_)),
      noise_((options.metric.is_memory() ? memory_noise : time_noise)(*this, before, after)) {}

Values Comparison::self_points() const {
  Values points(before_.size());
  const double after_base = options_.absolute ? base() : after_total_;
  for (size_t i = 0; i < points.size() && base() > 0; ++i)
    points[i] = 100 * (after_[i] / after_base - before_[i] / base());
  return points;
}

std::vector<Change> Comparison::changes(const Projection& project) const {
  const Values before = project(before_);
  const Values after = project(after_);
  const Values points = project(self_points());
  std::vector<Change> changes(before.size());
  if (base() == 0) return changes;
  const std::vector<Noise> noise = noise_(project);
  const double smallest = options_.metric.is_memory() ? kSmallestMemoryPoints : kSmallestTimePoints;
  // Callers that have all of their callee's samples are no further chances of a false alarm.
  absl::flat_hash_set<std::pair<double, double>> candidates;
  for (size_t i = 0; i < changes.size(); ++i) {
    changes[i] = {.before = before[i], .after = after[i], .points = points[i], .error = noise[i].error};
    if (100 * before[i] / base() + std::max(points[i], 0.0) >= smallest)
      candidates.emplace(before[i], after[i]);
  }
  const double critical = critical_value(candidates.size());
  for (size_t i = 0; i < changes.size(); ++i) {
    changes[i].threshold = std::max({smallest, critical * noise[i].error, noise[i].drift});
  }
  return changes;
}

}  // namespace gyre::report
