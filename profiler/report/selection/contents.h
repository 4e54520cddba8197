// What files hold. A recording has spans and perhaps allocations, from which every metric is computed. A
// pprof file, or a list of folded stacks, has only amounts of some sample types, each of which is one metric.
#pragma once

#include <span>

#include "profiler/model/profile.h"
#include "profiler/report/selection/metric.h"

namespace gyre::report {

// Of one profile, and never empty.
using Files = std::vector<const model::File*>;

// The index of the file's sample type that is this metric, or kNone.
uint32_t type_for(const model::File& file, const Metric& metric);
std::span<const model::Amount> amounts_of(const model::Thread& thread, uint32_t type);
// It may refer to the type's name.
Metric metric_of(const model::SampleType& type);
// Throws an Error if the file has no sample type of that name.
Metric metric_of_type(const model::File& file, std::string_view name);

// Null if the files hold the metric. One recording with allocations is enough, since another may have made
// none.
const model::File* file_lacking(const model::Profile& profile, const Files& files, const Metric& metric);
// "a.folded has no CPU time; it has --metric samples"
std::string describe_lack(const model::Profile& profile, const model::File& file, const Metric& metric);
// CPU time, if that is `otherwise` and the files hold it. Else the first of their own defaults that they all
// hold, or `otherwise`.
Metric default_metric(const model::Profile& profile, const Files& files, const Metric& otherwise);

// The milliseconds in which any of the files was being recorded, within a range of each file's own times. 0
// if a file does not say.
double time_covered(const Files& files, model::TimeRange range);

}  // namespace gyre::report
