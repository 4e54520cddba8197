// How much two runs of an unchanged program differ.
#pragma once

#include "profiler/report/diff/comparison.h"

namespace gyre::report {

// In points, as in a Change.
struct Noise {
  double error = 0;  // standard error of the difference
  double drift = 0;  // the most that the machine's changing speed may explain
};

class NoiseModel {
 public:
  virtual ~NoiseModel() = default;
  // One for each of the values that `project` gives.
  virtual std::vector<Noise> estimate(const Projection& project) const = 0;
};

// An error is estimated from this many pieces of the runs.
constexpr size_t kPieces = 32;

std::unique_ptr<NoiseModel> time_noise(const Comparison& comparison, const Selection& before,
                                       const Selection& after);
std::unique_ptr<NoiseModel> memory_noise(const Comparison& comparison, const Selection& before,
                                         const Selection& after);

}  // namespace gyre::report
