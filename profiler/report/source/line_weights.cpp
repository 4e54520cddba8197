#include "profiler/report/source/line_weights.h"

#include <algorithm>

#include "profiler/model/interner.h"

namespace gyre::report {

std::vector<SelfAndTotal> weigh_places(const Profile& profile, const std::vector<Weight>& weights,
                                       const std::vector<uint32_t>& place_of_frame, size_t places) {
  const auto& stacks = profile.stacks;
  const auto place_of = [&](uint32_t stack) { return place_of_frame[stacks[stack].frame]; };
  std::vector<SelfAndTotal> sums(places);
  std::vector<double> totals(stacks.size());
  for (const Weight& weight : weights) {
    totals[weight.stack] += weight.value;
    if (place_of(weight.stack) != kNone) sums[place_of(weight.stack)].self += weight.value;
  }
  // The stacks that have weight, as a forest.
  std::vector<uint32_t> first_child(stacks.size(), kNone), next_sibling(stacks.size(), kNone);
  uint32_t first_root = kNone;
  for (auto stack = static_cast<uint32_t>(stacks.size()); stack-- > 0;) {
    if (totals[stack] == 0) continue;
    const uint32_t prefix = stacks[stack].prefix;
    next_sibling[stack] = std::exchange(prefix == kNone ? first_root : first_child[prefix], stack);
    if (prefix != kNone) totals[prefix] += totals[stack];
  }
  std::vector<uint32_t> times_on_path(places);
  for (uint32_t stack = first_root; stack != kNone;) {
    if (const uint32_t place = place_of(stack); place != kNone && times_on_path[place]++ == 0)
      sums[place].total += totals[stack];
    uint32_t next = first_child[stack];
    for (; next == kNone && stack != kNone; stack = stacks[stack].prefix) {
      if (place_of(stack) != kNone) --times_on_path[place_of(stack)];
      next = next_sibling[stack];
    }
    stack = next;
  }
  return sums;
}

std::vector<SelfAndTotal> weigh_functions(const Profile& profile, const std::vector<Weight>& weights) {
  std::vector<uint32_t> functions(profile.frames.size());
  std::ranges::transform(profile.frames, functions.begin(), &model::Frame::function);
  return weigh_places(profile, weights, functions, profile.functions.size());
}

LineWeights weigh_lines(const Profile& profile, const std::vector<Weight>& weights) {
  model::Interner<std::pair<std::string_view, uint32_t>> places;
  std::vector<uint32_t> place_of_frame;
  place_of_frame.reserve(profile.frames.size());
  for (const model::Frame& frame : profile.frames) {
    const std::string_view file = profile.functions[frame.function].file;
    place_of_frame.push_back(file.empty() || frame.line == 0 ? kNone : places.intern({file, frame.line}));
  }
  const std::vector<SelfAndTotal> sums = weigh_places(profile, weights, place_of_frame, places.size());
  LineWeights lines;
  for (uint32_t place = 0; place < places.size(); ++place) {
    if (sums[place].total > 0) lines[places[place].first][places[place].second] = sums[place];
  }
  return lines;
}

symbols::SourceFinder sources_of(const Profile& profile, std::vector<std::string> directories) {
  std::set<std::string> sources;
  for (const model::Function& function : profile.functions) {
    if (!function.file.empty()) sources.emplace(function.file);
  }
  const double epoch = std::ranges::min(profile.files, {}, &model::File::epoch).epoch;
  return {std::move(sources), std::move(directories), static_cast<time_t>(epoch / 1000)};
}

}  // namespace gyre::report
