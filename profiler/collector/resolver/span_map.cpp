#include "profiler/collector/resolver/span_map.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

namespace gyre::collector {

// A context is known by the sum of its names' hashes, so spans need not nest: frames do not.
SpanMap::SpanMap(std::span<const Instance> instances, int64_t from, int64_t to, int64_t least_time_of_group) {
  using Change = std::pair<int64_t, uint64_t>;
  std::vector<Change> changes{{from, 0}};
  changes.reserve(2 * instances.size() + 1);
  for (const auto& [name, start, end] : instances) {
    if (end <= std::max(start, from) || start > to) continue;
    const uint64_t hash = std::hash<std::string_view>()(name);
    changes.emplace_back(std::max(start, from), hash);
    if (end <= to) changes.emplace_back(end, -hash);
  }
  if (!std::ranges::is_sorted(changes, {}, &Change::first)) std::ranges::sort(changes, {}, &Change::first);

  absl::flat_hash_map<uint64_t, uint32_t> contexts(instances.size());
  stretches_.reserve(changes.size());
  uint64_t sum = 0;
  for (size_t i = 0; i < changes.size(); ++i) {
    sum += changes[i].second;
    if (i + 1 < changes.size() && changes[i + 1].first == changes[i].first) continue;
    stretches_.push_back({changes[i].first, contexts.try_emplace(sum, contexts.size()).first->second, 0});
  }
  form_groups(contexts.size(), to, least_time_of_group);
}

void SpanMap::form_groups(size_t contexts, int64_t to, int64_t least_time) {
  std::vector<int64_t> times(contexts);
  for (size_t i = 0; i < stretches_.size(); ++i) {
    const int64_t end = i + 1 < stretches_.size() ? stretches_[i + 1].start : to;
    times[stretches_[i].context] += end - stretches_[i].start;
  }
  std::vector<uint32_t> groups;
  lengths_ = {0};
  for (const int64_t time : times) {
    groups.push_back(time < least_time ? 0 : lengths_.size());
    (time < least_time ? lengths_.front() : lengths_.emplace_back()) += time;
  }
  for (Stretch& stretch : stretches_) stretch.group = groups[stretch.context];
}

const SpanMap::Stretch& SpanMap::at(int64_t time) const {
  return std::ranges::upper_bound(stretches_.begin() + 1, stretches_.end(), time, {}, &Stretch::start)[-1];
}

int64_t SpanMap::next_border(int64_t time) const {
  const Stretch* stretch = &at(time);
  return stretch == &stretches_.back() ? INT64_MAX : stretch[1].start;
}

}  // namespace gyre::collector
