#pragma once

#include <cmath>
#include <memory>

#include "profiler/report/tree/call_tree.h"

namespace gyre::report {

// Differences and their errors are in points: percent of a run's total, or if absolute of the first run's.
struct Change {
  double before = 0, after = 0;  // in the metric's unit
  double points = 0;
  double error = 0;      // the standard error of `points`, from sampling
  double threshold = 0;  // the size above which it is no noise

  bool significant() const { return std::abs(points) > threshold; }
};

struct ComparisonOptions {
  Metric metric = kCpu;
  bool absolute = false;  // compare times, not shares. Memory is always compared so.
  // How much faster or slower a function may run, by the state of the machine alone.
  double drift_percent = 12;
};

// Turns the self values of the nodes into the values to be compared, such as the functions' totals.
using Projection = std::function<Values(const Values&)>;

// In points, as in a Change.
struct Noise {
  double error = 0;  // standard error of the difference
  double drift = 0;  // the most that the machine's changing speed may explain
};

// How much two runs of an unchanged program differ, in each of the values that the projection gives.
using NoiseModel = std::function<std::vector<Noise>(const Projection&)>;

// Two runs on one call tree. Functions are matched by name alone, since lines and libraries change.
class Comparison {
 public:
  Comparison(const Selection& before, const Selection& after, ComparisonOptions options);
  Comparison(const Comparison&) = delete;  // the noise model refers to it

  const ComparisonOptions& options() const { return options_; }
  const CallTree& tree() const { return tree_; }
  const Values& after_self() const { return after_; }
  double before_total() const { return before_total_; }
  double after_total() const { return after_total_; }
  // What 100 points are, in an absolute comparison.
  double base() const { return before_total_ > 0 ? before_total_ : after_total_; }

  // How the self value of each node changed.
  Values self_points() const;
  std::vector<Change> changes(const Projection& project) const;

 private:
  ComparisonOptions options_;
  std::vector<Weight> before_weights_, after_weights_;
  CallTree tree_;
  Values before_, after_;
  double before_total_, after_total_;
  NoiseModel noise_;
};

// An error is estimated from this many pieces of the runs.
constexpr size_t kPieces = 32;

NoiseModel time_noise(const Comparison& comparison, const Selection& before, const Selection& after);
NoiseModel memory_noise(const Comparison& comparison, const Selection& before, const Selection& after);

}  // namespace gyre::report
