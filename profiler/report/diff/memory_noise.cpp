// A sampled block that stands for n blocks was picked with a chance of 1/n, so the variance of its weight w
// is w²(1 - 1/n). For the sum of k such blocks that is w²(1 - k/n)/k. A block that is in both of two dumps of
// a process was picked once, and cancels.
#include "profiler/report/diff/comparison.h"

namespace gyre::report {

NoiseModel memory_noise(const Comparison& comparison, const Selection& before, const Selection& after) {
  // For each node, address and weight: the variance of the second run's blocks less that of the first's.
  absl::flat_hash_map<std::tuple<uint32_t, uint64_t, double>, double> unpaired;
  const auto add = [&](const Selection& run, double sign) {
    run.for_each(comparison.options().metric, [&](const Event& block) {
      const double unpicked = block.count > 0 ? 1 - block.picks / block.count : 1;
      if (block.picks <= 0 || unpicked <= 0) return;
      const double points = 100 * block.value / comparison.base();
      unpaired[{comparison.tree().node_of(block.thread, block.stack), block.address, block.value}] +=
          sign * points * points * unpicked / block.picks;
    });
  };
  add(before, -1);
  add(after, 1);
  Values variances(comparison.tree().nodes().size());
  for (const auto& [block, variance] : unpaired) variances[std::get<0>(block)] += std::abs(variance);
  return [variances = std::move(variances)](const Projection& project) {
    std::vector<Noise> noise;
    for (const double variance : project(variances)) noise.push_back({.error = std::sqrt(variance)});
    return noise;
  };
}

}  // namespace gyre::report
