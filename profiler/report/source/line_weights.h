// Self and total by source line, or by any other place that a frame can be at.
#pragma once

#include <map>

#include "profiler/report/selection/selection.h"
#include "profiler/symbols/source/source_finder.h"

namespace gyre::report {

// In the metric's unit. A place that a stack has several times, through recursion, counts once in its total.
struct SelfAndTotal {
  double self = 0, total = 0;

  auto operator<=>(const SelfAndTotal&) const = default;
};

// `place_of_frame` has for each frame of the profile a number below `places`, or kNone.
std::vector<SelfAndTotal> weigh_places(const Profile& profile, const std::vector<Weight>& weights,
                                       const std::vector<uint32_t>& place_of_frame, size_t places);

// By the function's index.
std::vector<SelfAndTotal> weigh_functions(const Profile& profile, const std::vector<Weight>& weights);

// By file, and then by line. It has only the lines with some weight. With the weights of a folded Selection,
// a line's self includes the libraries that it calls.
using LineWeights = std::map<std::string_view, std::map<uint32_t, SelfAndTotal>>;
LineWeights weigh_lines(const Profile& profile, const std::vector<Weight>& weights);

// For reading those files. `directories` are those of --source-dir.
symbols::SourceFinder sources_of(const Profile& profile, std::vector<std::string> directories);

}  // namespace gyre::report
