#include "profiler/report/selection/contents.h"

#include <algorithm>
#include <set>

#include "platform/error.h"
#include "platform/text.h"

namespace gyre::report {
namespace {

using model::SampleType;

// Starts and ends.
using Periods = std::set<std::pair<double, double>>;

bool holds(const model::Profile& profile, const model::File& file, const Metric& metric) {
  if (const uint32_t type = type_for(file, metric); type != model::kNone)
    return !file.sample_types[type].is_difference;
  if (metric.source == Source::kSampleType) return false;
  if (!metric.is_memory()) return file.default_type == model::kNone;
  return std::ranges::any_of(profile.threads, [&](const model::Thread& thread) {
    return &profile.files[thread.file] == &file && !thread.allocations.empty() &&
           (metric.unit != Unit::kBlocks ||
            std::ranges::any_of(thread.allocations, &model::Allocation::blocks));
  });
}

double length_of_union(const Periods& periods) {
  double length = 0;
  double reached = -HUGE_VAL;
  for (const auto& [start, end] : periods) {
    length += std::max(0.0, end - std::max(start, reached));
    reached = std::max(reached, end);
  }
  return length;
}

}  // namespace

uint32_t type_for(const model::File& file, const Metric& metric) {
  const auto found = std::ranges::find_if(file.sample_types, [&](const SampleType& type) {
    const Metric own = metric_of(type);
    return own.name == metric.name && own.source == metric.source && own.unit == metric.unit;
  });
  return found == file.sample_types.end() ? model::kNone : found - file.sample_types.begin();
}

std::span<const model::Amount> amounts_of(const model::Thread& thread, uint32_t type) {
  if (type >= thread.amounts.size()) return {};
  return thread.amounts[type];
}

Metric metric_of(const SampleType& type) {
  // In the order of SampleType's roles, and of its units.
  static constexpr Metric kOfRole[] = {{},         kSamples,        kCpu,  kWall,
                                       kAllocated, kAllocatedCount, kLive, kLiveCount};
  static constexpr Unit kOfUnit[] = {Unit::kCount, Unit::kNanoseconds, Unit::kBytes};
  if (type.role != SampleType::kOther) return kOfRole[type.role];
  return {type.name, type.name, Source::kSampleType, kOfUnit[type.unit]};
}

Metric metric_of_type(const model::File& file, std::string_view name) {
  std::string names;
  for (const SampleType& type : file.sample_types) {
    if (type.name == name) return metric_of(type);
    names += (names.empty() ? "" : ", ") + type.name;
  }
  if (names.empty()) fail("{} has no sample types of its own; use --metric", file.path);
  fail("{} has no sample type '{}'; it has {}", file.path, printable(name), printable(names));
}

const model::File* file_lacking(const model::Profile& profile, const Files& files, const Metric& metric) {
  const auto is_in = [&](const model::File* file) { return holds(profile, *file, metric); };
  if (std::ranges::none_of(files, is_in)) return files.front();
  for (const model::File* file : files) {
    if ((!metric.is_memory() || !file->sample_types.empty()) && !is_in(file)) return file;
  }
  return nullptr;
}

std::string describe_lack(const model::Profile& profile, const model::File& file, const Metric& metric) {
  std::string metrics, types;
  for (const Metric& other : all_metrics()) {
    if (holds(profile, file, other))
      metrics += fmt::format("{}{}", metrics.empty() ? "--metric " : " or ", other.name);
  }
  for (const SampleType& type : file.sample_types) {
    if (type.role == SampleType::kOther && !type.is_difference)
      types += (types.empty() ? "--sample-type " : " or ") + type.name;
  }
  const std::string held = metrics + (metrics.empty() || types.empty() ? "" : ", and ") + types;
  const std::string_view title = metric.unit == Unit::kSamples ? "count of samples" : metric.title;
  const std::string lack = type_for(file, metric) == model::kNone
                               ? fmt::format("{} has no {}", file.path, title)
                               : fmt::format(
                                     "{} has negative values in its {}, as a difference of two profiles does "
                                     "(`gyre diff` compares the two)",
                                     file.path, title);
  return printable(held.empty() ? lack : lack + "; it has " + held);
}

Metric default_metric(const model::Profile& profile, const Files& files, const Metric& otherwise) {
  if (otherwise.source == Source::kCpuTime && file_lacking(profile, files, otherwise) == nullptr)
    return otherwise;
  std::vector<Metric> candidates;
  for (const model::File* file : files) {
    if (file->default_type != model::kNone)
      candidates.push_back(metric_of(file->sample_types[file->default_type]));
  }
  candidates.insert(candidates.end(), {otherwise, kSamples});
  const auto common = std::ranges::find_if(
      candidates, [&](const Metric& metric) { return file_lacking(profile, files, metric) == nullptr; });
  return common == candidates.end() ? candidates.front() : *common;
}

double time_covered(const Files& files, model::TimeRange range) {
  double covered = 0;
  Periods all;
  std::map<std::string_view, Periods> by_recording;
  for (const model::File* file : files) {
    if (!file->has_timeline && file->end == 0) return 0;
    const double start = std::max(file->start, range.start);
    const double end = std::max(start, std::min(file->end, range.end));
    if (file->epoch == 0 || files.size() == 1) {
      covered += end - start;
      continue;
    }
    // Counting from 1970 would round away a fraction of a microsecond.
    const double offset = file->epoch - files.front()->epoch;
    all.emplace(offset + start, offset + end);
    if (!file->recording.empty()) by_recording[file->recording].emplace(offset + start, offset + end);
  }
  // Dumps of one recording that overlap have the same samples. Those count twice, and so does their time.
  for (const auto& [recording, periods] : by_recording) {
    for (const auto& [start, end] : periods) covered += end - start;
    covered -= length_of_union(periods);
  }
  return covered + length_of_union(all);
}

}  // namespace gyre::report
