// Samples are not independent draws: a program stays in a function for milliseconds at a time, so the
// binomial error can be several times too small. The error is therefore measured. Both runs are cut into
// pieces, and the scatter of the pieces' differences gives the error of their sum. A file with no timeline
// cannot be cut, so its error is taken to be twice the binomial.
#include <algorithm>
#include <numeric>

#include "profiler/report/diff/alignment.h"
#include "profiler/report/diff/comparison.h"

namespace gyre::report {
namespace {

constexpr size_t kMostSteps = 1 << 15;
constexpr size_t kDriftingFunctions = 16;
constexpr double kUnmeasuredVariance = 4;  // in binomial ones

double square(double value) { return value * value; }

// A run's samples in the order of time, in steps of equal weight.
class Run {
 public:
  Run(const Selection& selection, const Metric& metric, const CallTree& tree)
      : node_count_(tree.nodes().size()), has_timeline_(selection.has_timeline()) {
    selection.for_each(metric, [&](const Event& event) {
      samples_.push_back({static_cast<float>(event.time), tree.node_of(event.thread, event.stack),
                          static_cast<float>(event.value)});
      total_ += event.value;
      picks_ += event.picks;
    });
    std::ranges::stable_sort(samples_, {}, &Sample::time);
  }

  size_t size() const { return samples_.size(); }
  double picks() const { return std::max(picks_, 1.0); }
  bool has_timeline() const { return has_timeline_; }

  std::vector<uint32_t> steps(size_t count) const {
    std::vector<uint32_t> nodes;
    double done = 0;
    for (const Sample& sample : samples_) {
      done += sample.value;
      while (nodes.size() < count && nodes.size() + 0.5 <= done / total_ * count)
        nodes.push_back(sample.node);
    }
    nodes.resize(count);
    return nodes;
  }

  // The self values in each piece, as shares of the whole run. The last end is the number of steps.
  std::vector<std::vector<float>> pieces(const std::vector<size_t>& ends) const {
    std::vector<std::vector<float>> shares;
    auto sample = samples_.begin();
    double done = 0;
    for (const size_t end : ends) {
      Values sums(node_count_);
      for (; sample != samples_.end() && (done + sample->value / 2) / total_ * ends.back() <= end; ++sample) {
        sums[sample->node] += sample->value / total_;
        done += sample->value;
      }
      shares.emplace_back(sums.begin(), sums.end());
    }
    return shares;
  }

 private:
  struct Sample {
    float time;
    uint32_t node;
    float value;
  };

  size_t node_count_;
  bool has_timeline_;
  std::vector<Sample> samples_;
  double total_ = 0, picks_ = 0;
};

double median_of(Values values) {
  const auto middle = values.begin() + values.size() / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

// The variance of the mean of `differences`, each of which is between two shares of a piece. A large one
// that stands out is no noise, but a phase of the program that has come, gone or changed its length.
double variance_of_mean(const Values& differences) {
  constexpr double kSmallestPhase = 0.25;
  constexpr double kMedianDeviationsOfOutlier = 6;  // four standard deviations
  const double median = median_of(differences);
  Values deviations = differences;
  for (double& deviation : deviations) deviation = std::abs(deviation - median);
  const double limit = std::max(kSmallestPhase, kMedianDeviationsOfOutlier * median_of(deviations));
  Values kept;
  for (size_t i = 0; i < differences.size(); ++i) {
    const size_t previous = i == 0 ? i : i - 1;
    const size_t next = std::min(i + 1, differences.size() - 1);
    if (std::max({deviations[previous], deviations[i], deviations[next]}) <= limit)
      kept.push_back(differences[i]);
  }
  if (kept.size() < differences.size() / 2) kept = differences;  // too many to be phases
  const double mean = std::reduce(kept.begin(), kept.end()) / kept.size();
  double squares = 0;
  for (const double difference : kept) squares += square(difference - mean);
  return squares / (kept.size() - 1) / differences.size();
}

class TimeNoise {
 public:
  TimeNoise(const Comparison& comparison, const Run& before, const Run& after)
      : comparison_(comparison),
        before_count_(before.picks()),
        after_count_(after.picks()),
        mean_self_(comparison.tree().nodes().size()) {
    if (!before.has_timeline() || !after.has_timeline()) {
      binomial_part_ = kUnmeasuredVariance;
      add_piece(before.pieces({1}).front(), after.pieces({1}).front());
      return;
    }
    const size_t steps = std::clamp(std::min(before.size(), after.size()), kPieces, kMostSteps);
    const Alignment alignment = align(before.steps(steps), after.steps(steps), kPieces);
    binomial_part_ = 1 - alignment.agreement;
    const auto before_pieces = before.pieces(alignment.before_ends);
    auto after_pieces = after.pieces(alignment.after_ends);
    for (size_t piece = 0; piece < kPieces; ++piece)
      add_piece(before_pieces[piece], std::move(after_pieces[piece]));
  }

  std::vector<Noise> operator()(const Projection& project) const {
    std::vector<std::vector<float>> pieces;
    pieces.reserve(differences_.size());
    for (const auto& of_nodes : differences_) {
      const Values projected = project({of_nodes.begin(), of_nodes.end()});
      pieces.emplace_back(projected.begin(), projected.end());
    }
    const Values shares = project(mean_self_);
    const Values drifts = drift_of(project, shares);
    const Values disturbances = disturbance_of(project);
    const bool absolute = comparison_.options().absolute;
    const double points = absolute ? 50 * (1 + comparison_.after_total() / comparison_.base()) : 100;
    std::vector<Noise> noise(shares.size());
    Values differences(pieces.size());
    for (size_t i = 0; i < noise.size(); ++i) {
      if (shares[i] == 0) continue;
      for (size_t piece = 0; piece < pieces.size(); ++piece) differences[piece] = pieces[piece][i];
      // A few pieces may agree by luck, so the binomial is the least, but for what repeats in both runs.
      const double binomial =
          shares[i] * (absolute ? 1 : 1 - shares[i]) * (1 / before_count_ + 1 / after_count_);
      const double measured = pieces.size() >= kPieces / 2 ? variance_of_mean(differences) : 0;
      noise[i] = {points * std::sqrt(std::max(measured, binomial_part_ * binomial)),
                  points * std::max(drifts[i], disturbances[i])};
    }
    return noise;
  }

 private:
  void add_piece(const std::vector<float>& before, std::vector<float> after) {
    const double before_sum = std::accumulate(before.begin(), before.end(), 0.0);
    const double after_sum = std::accumulate(after.begin(), after.end(), 0.0);
    for (size_t node = 0; node < after.size(); ++node) mean_self_[node] += (before[node] + after[node]) / 2;
    if (before_sum == 0 || after_sum == 0) return;
    for (size_t node = 0; node < after.size(); ++node)
      after[node] = after[node] / after_sum - before[node] / before_sum;
    differences_.push_back(std::move(after));
  }

  // A busy neighbour or a cold cache slows some code and not other, for a whole run, which no scatter within
  // the run shows. This is the effect on each share if each hot function's own code drifts by itself.
  Values drift_of(const Projection& project, const Values& shares) const {
    const CallTree& tree = comparison_.tree();
    Values leaves = tree.function_self(mean_self_);
    Values drifts(shares.size());
    for (size_t rank = 0; rank < kDriftingFunctions; ++rank) {
      const auto leaf = std::ranges::max_element(leaves);
      Values own = mean_self_;
      for (size_t node = 0; node < own.size(); ++node) {
        if (tree.nodes()[node].function != leaf - leaves.begin() || *leaf == 0) own[node] = 0;
      }
      const Values parts = project(own);
      const double dilution = comparison_.options().absolute ? 0 : *leaf;
      for (size_t i = 0; i < drifts.size(); ++i) drifts[i] += square(parts[i] - shares[i] * dilution);
      *leaf = 0;
    }
    for (double& drift : drifts) drift = std::sqrt(drift) * comparison_.options().drift_percent / 100;
    return drifts;
  }

  // On a busy machine, interrupts and switches of task are charged to whichever thread they hit. So a little
  // time in the kernel can come and go altogether.
  Values disturbance_of(const Projection& project) const {
    constexpr double kPointsPerPercentOfDrift = 0.25;
    const CallTree& tree = comparison_.tree();
    Values in_kernel = mean_self_;
    for (size_t node = 0; node < in_kernel.size(); ++node) {
      if (tree.category(tree.nodes()[node].function).kind != model::FrameKind::kKernel) in_kernel[node] = 0;
    }
    const double most = comparison_.options().drift_percent * kPointsPerPercentOfDrift / 100;
    Values disturbances = project(in_kernel);
    for (double& share : disturbances) share = std::min(2.5 * share, most);
    return disturbances;
  }

  const Comparison& comparison_;
  double before_count_, after_count_;
  double binomial_part_ = 1;
  Values mean_self_;                             // each node's share, as the mean of the two runs
  std::vector<std::vector<float>> differences_;  // for each piece, the change in each node's share of it
};

}  // namespace

NoiseModel time_noise(const Comparison& comparison, const Selection& before, const Selection& after) {
  const Metric& metric = comparison.options().metric;
  return TimeNoise(comparison, Run(before, metric, comparison.tree()), Run(after, metric, comparison.tree()));
}

}  // namespace gyre::report
