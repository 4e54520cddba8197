#include "profiler/report/html/html_report.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>

#include <algorithm>

#include "profiler/report/html/page_data.h"
#include "profiler/report/html/source_excerpts.h"
#include "profiler/report/selection/contents.h"
#include "profiler/report/source/line_weights.h"

namespace gyre::report {
namespace {

constexpr absl::string_view kPageMarkup =
#include "embedded/page.html.inc"
    ;
constexpr absl::string_view kPageStyle =
#include "embedded/page.css.inc"
    ;
constexpr absl::string_view kPageScript =
#include "embedded/page.js.inc"
    ;

constexpr PageMetric usual_metric(const Metric& metric, std::string_view label) {
  return {metric.name, label, metric.title, metric};
}

std::vector<PageMetric> metrics_to_offer(const Selection& selection, const Metric& first) {
  std::vector<PageMetric> candidates{
      usual_metric(kCpu, "CPU"),   {"waits", "Waits", "waits, apart from those for work", kWall, true},
      usual_metric(kWall, "Wall"), usual_metric(kAllocated, "Allocated"),
      usual_metric(kLive, "Live"), usual_metric(kPeak, "Peak")};
  for (const model::SampleType& type : selection.files().front()->sample_types)
    candidates.push_back(usual_metric(metric_of(type), metric_of(type).name));
  candidates.push_back(usual_metric(first, first.name));
  std::vector<PageMetric> metrics;
  for (const PageMetric& metric : candidates) {
    const bool is_there = selection.has(metric.measured) || metric.name == first.name;
    if (is_there && std::ranges::count(metrics, metric.name, &PageMetric::name) == 0)
      metrics.push_back(metric);
  }
  return metrics;
}

// Each weight is a share of its metric's total, so that those of different metrics compare.
std::vector<Weight> shares_of_all(const Selection& selection, const std::vector<PageMetric>& metrics) {
  std::vector<Weight> shares;
  for (const PageMetric& metric : metrics) {
    if (metric.is_only_waits) continue;  // they are part of the wall time
    const std::vector<Weight> weights = selection.weigh(metric.measured);
    const double total = total_value(weights);
    for (const Weight& weight : weights)
      shares.push_back({weight.thread, weight.stack, total > 0 ? weight.value / total : 0, weight.count});
  }
  return shares;
}

}  // namespace

void write_html(const Selection& selection, const Folding& folding, const HtmlOptions& options,
                const Sink& sink) {
  const Profile& profile = selection.profile();
  const symbols::SourceFinder finder = sources_of(profile, options.source_directories);
  const Metric first = options.metric.value_or(default_metric(profile, selection.files(), kCpu));
  const std::vector<PageMetric> metrics = metrics_to_offer(selection, first);
  const std::vector<Weight> shares = shares_of_all(selection, metrics);
  const StackForest forest(profile, folding, shares);
  const Ticks ticks(selection);
  const EventTable events(selection, metrics, ticks, forest);

  const std::string data = gzip_of([&](const Sink& plain) {
    JsonOutput json(plain);
    json.text("firstMetric", first.name);
    json.boolean("isInverted", options.inverted);
    write_recording_facts(json, selection, ticks, metrics);
    write_names(json, profile, forest, events);
    write_recording_tables(json, selection, folding);
    if (options.embeds_sources) write_source_excerpts(json, profile, shares, finder);
    json.finish();
    write_number_columns(forest, events, metrics, plain);
  });
  sink(absl::StrReplaceAll(kPageMarkup, {{"/* STYLE */", kPageStyle},
                                         {"/* DATA */", absl::Base64Escape(data)},
                                         {"/* SCRIPT */", kPageScript}}));
}

}  // namespace gyre::report
