#include "profiler/report/views/pprof.h"

#include <algorithm>

#include "profiler/formats/pprof/encoder.h"

namespace gyre::report {
namespace {

// One of a sample's values: the count or the amount of a metric.
struct ValueColumn {
  const std::vector<Weight>& weights;
  double Weight::*field;
};

void add_samples(pprof::Encoder& encoder, const Profile& profile,
                 std::initializer_list<ValueColumn> columns) {
  std::map<std::pair<uint32_t, uint32_t>, std::array<double, 4>> samples;
  for (size_t index = 0; const auto& [weights, field] : columns) {
    for (const Weight& weight : weights) samples[{weight.thread, weight.stack}][index] = weight.*field;
    ++index;
  }
  encoder.use(profile);
  for (const auto& [key, values] : samples)
    encoder.add_sample(key.second, std::span(values).first(columns.size()), profile.threads[key.first]);
}

void add_time(pprof::Encoder& encoder, const Selection& selection, const Metric& metric) {
  encoder.describe_time(metric.source == Source::kWallTime ? "wall" : "cpu",
                        selection.scale(kSamples).interval);
  const std::vector<Weight> weights = selection.weigh(metric);
  if (metric.source != Source::kEveryRow)
    return add_samples(encoder, selection.profile(), {{weights, &Weight::count}, {weights, &Weight::value}});
  // Every sample counts, and those in which the thread ran have CPU time.
  encoder.set_default_type("samples");
  add_samples(encoder, selection.profile(),
              {{weights, &Weight::count}, {selection.weigh(kCpu), &Weight::value}});
}

std::string heap_type_of(const Metric& metric) {
  return std::string(metric.source == Source::kAllocated ? "alloc_" : "inuse_") +
         (metric.unit == Unit::kBytes ? "space" : "objects");
}

void add_heap(pprof::Encoder& encoder, const Selection& selection, const Metric& metric) {
  encoder.describe_heap();
  encoder.set_default_type(heap_type_of(metric));
  const std::vector<Weight> allocated = selection.weigh(kAllocated);
  const std::vector<Weight> live = selection.weigh(metric.source == Source::kLiveAtPeak ? kPeak : kLive);
  add_samples(encoder, selection.profile(),
              {{allocated, &Weight::count},
               {allocated, &Weight::value},
               {live, &Weight::count},
               {live, &Weight::value}});
}

// For files that lack one of the usual values. A column of zeros would claim that there was nothing.
void add_one_type(pprof::Encoder& encoder, const Selection& selection, const Metric& metric) {
  const bool is_bytes = metric.unit == Unit::kBytes;
  const std::string name = metric.is_memory() ? heap_type_of(metric) : std::string(metric.name);
  encoder.describe_type(name, is_bytes                            ? "bytes"
                              : metric.unit == Unit::kNanoseconds ? "nanoseconds"
                                                                  : "count");
  if (metric.is_memory()) {
    encoder.set_weighted_bytes();
  } else if (const double interval = selection.scale(kSamples).interval; interval > 0) {
    encoder.set_interval(metric.source == Source::kWallTime ? "wall" : "cpu", interval);
  }
  add_samples(encoder, selection.profile(), {{selection.weigh(metric), &Weight::value}});
}

bool has_usual_values(const Selection& selection, const Metric& metric) {
  if (metric.is_memory()) return selection.has(kAllocatedCount) && selection.has(kLiveCount);
  return metric.source != Source::kSampleType && selection.has(kSamples) &&
         (metric.source != Source::kEveryRow || selection.has(kCpu));
}

}  // namespace

void write_pprof(const Selection& selection, const Metric& metric, const Sink& sink) {
  pprof::Encoder encoder(sink);
  (!has_usual_values(selection, metric) ? add_one_type
   : metric.is_memory()                 ? add_heap
                                        : add_time)(encoder, selection, metric);
  double start = std::numeric_limits<double>::infinity();
  for (const model::File* file : selection.files()) {
    start = std::min(start, file->epoch + std::max(file->start, selection.filter().from));
    encoder.add_notes_and_losses(*file);
  }
  encoder.set_time(start, selection.duration());
  encoder.finish();
}

}  // namespace gyre::report
