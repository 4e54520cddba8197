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

void add_heap(pprof::Encoder& encoder, const Selection& selection, const Metric& metric) {
  encoder.describe_heap();
  encoder.set_default_type(std::string(metric.source == Source::kAllocated ? "alloc_" : "inuse_") +
                           (metric.unit == Unit::kBytes ? "space" : "objects"));
  const std::vector<Weight> allocated = selection.weigh(kAllocated);
  const std::vector<Weight> live = selection.weigh(metric.source == Source::kLiveAtPeak ? kPeak : kLive);
  add_samples(encoder, selection.profile(),
              {{allocated, &Weight::count},
               {allocated, &Weight::value},
               {live, &Weight::count},
               {live, &Weight::value}});
}

}  // namespace

void write_pprof(const Selection& selection, const Metric& metric, const Sink& sink) {
  pprof::Encoder encoder(sink);
  (metric.is_memory() ? add_heap : add_time)(encoder, selection, metric);
  double start = std::numeric_limits<double>::infinity();
  for (const model::File* file : selection.files()) {
    start = std::min(start, file->epoch + std::max(file->start, selection.filter().from));
    encoder.add_notes_and_losses(*file);
  }
  encoder.set_time(start, selection.duration());
  encoder.finish();
}

}  // namespace gyre::report
