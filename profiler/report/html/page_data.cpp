#include "profiler/report/html/page_data.h"

#include <algorithm>
#include <cmath>
#include <protozero/buffer_string.hpp>
#include <protozero/varint.hpp>

#include "profiler/model/losses.h"
#include "profiler/model/process_label.h"
#include "profiler/report/output/flame_graph.h"
#include "profiler/report/views/report.h"
#include "profiler/report/views/summary.h"

namespace gyre::report {
namespace {

constexpr size_t kLongestProcessLabel = 120;
constexpr size_t kMostLocksOnPage = 50;  // and as many stacks of each
constexpr size_t kMostSpanNamesOnPage = 500;
constexpr size_t kMostProcessesOnPage = 5000;

// Values are stored as whole multiples of this. A sampled block stands for a fractional number of blocks.
double step_of(const PageMetric& metric) { return metric.measured.unit == Unit::kBlocks ? 1e-3 : 1; }

// The names are those of ACTIVITIES in browser/profile.js.
std::string_view activity_of(const model::Category& category) {
  if (category.kind == model::FrameKind::kKernel) return "kernel";
  if (category.kind != model::FrameKind::kWait) return "running";
  if (category.detail == name_of(model::WaitKind::kLock) ||
      category.detail == name_of(model::WaitKind::kGlobalLock))
    return "lock";
  return category.detail == name_of(model::WaitKind::kIdle) ? "idle" : "waiting";
}

void write_threads_with_rows(JsonOutput& json, const Profile& profile, const EventTable& events) {
  std::map<uint32_t, size_t> row_counts;
  for (const EventTable::Row& row : events.rows) ++row_counts[row.thread];
  json.objects("threads", row_counts, [&](const auto& entry) {
    const model::Thread& thread = profile.threads[entry.first];
    json.text("name", thread.name);
    json.text("tid", thread.tid);
    json.text("pid", profile.process(thread).pid);
    json.text("process", label_of(profile.process(thread), kLongestProcessLabel));
    json.integer("rowCount", entry.second);
  });
}

void write_functions_of(JsonOutput& json, const Profile& profile, const StackForest& forest) {
  // As in the SVG, a function has the colour of the category in which it was first seen.
  std::vector<uint32_t> categories(forest.functions().size(), kNone);
  for (const StackForest::Frame& frame : forest.frames()) {
    if (categories[frame.function] == kNone) categories[frame.function] = frame.category;
  }
  auto category = categories.begin();
  json.objects("functions", forest.functions(), [&](uint32_t index) {
    const model::Function& function = profile.functions[index];
    json.function(function);
    json.integer("line", function.line);
    json.text("color", box_color(profile.categories[*category], function.name));
    json.integer("category", *category++);
    if (function.is_subject()) json.boolean("isSubject", true);
  });
}

void write_losses_and_notes(JsonOutput& json, const Summary& summary) {
  std::vector<std::string> losses = describe_gaps(summary.processes);
  for (const auto& [cause, count] : summary.losses) {
    if (count > 0) losses.push_back(model::describe_in_report(cause, count));
  }
  json.boolean("countsLosses", !summary.losses.empty());
  json.texts("losses", {losses.begin(), losses.end()});
  json.texts("notes", {summary.notes.begin(), summary.notes.end()});
  json.list("deadlockLines", [&] {
    for (const model::Deadlock& deadlock : summary.locks.deadlocks) {
      for (const std::string& line : model::describe(deadlock)) json.text("", line);
    }
  });
}

enum class Coding : uint8_t { kValues, kDifferences };

template <class Items, class NumberOf>
void write_column(const Items& items, Coding coding, NumberOf number_of, const Sink& sink) {
  std::string bytes;
  int64_t before = 0;
  for (const auto& item : items) {
    const int64_t number = std::invoke(number_of, item);
    protozero::add_varint_to_buffer(&bytes, protozero::encode_zigzag64(number - before));
    if (coding == Coding::kDifferences) before = number;
  }
  sink(bytes);
}

}  // namespace

void write_recording_facts(JsonOutput& json, const Selection& selection, const Ticks& ticks,
                           const std::vector<PageMetric>& metrics) {
  json.text("title", title_of(selection));
  json.number("epoch", selection.files().front()->epoch);
  json.number("duration", selection.duration());
  json.number("interval", selection.scale(kSamples).interval);
  json.boolean("hasTimeline", selection.has_timeline());
  json.integer("tickNs", ticks.nanoseconds);
  json.integer("firstTick", ticks.first);
  json.integer("tickCount", ticks.count);
  json.objects("metrics", metrics, [&](const PageMetric& metric) {
    json.text("name", metric.name);
    json.text("label", metric.label);
    json.text("title", metric.title);
    const Scale scale = selection.scale(metric.measured);
    json.text("unit", unit_name(scale.is_time() ? Unit::kNanoseconds : scale.unit));
    json.number("step", step_of(metric) *
                            (scale.is_time() && scale.unit == Unit::kSamples ? scale.interval * 1e6 : 1));
  });
}

void write_names(JsonOutput& json, const Profile& profile, const StackForest& forest,
                 const EventTable& events) {
  write_threads_with_rows(json, profile, events);
  write_functions_of(json, profile, forest);
  json.objects("categories", profile.categories, [&](const model::Category& category) {
    json.text("name", legend_name(category));
    json.text("detail", category.detail);
    json.text("color", legend_color(category));
    json.text("activity", activity_of(category));
  });
  json.integer("frameCount", forest.frames().size());
  json.integer("nodeCount", forest.nodes().size());
}

void write_recording_tables(JsonOutput& json, const Selection& selection, const Folding& folding) {
  const Summary summary = summarize(selection, {.memory_stacks = 0,
                                                .marker_names = kMostSpanNamesOnPage,
                                                .whole_lock_stacks = false,
                                                .of_details = &folding});
  write_locks(json, selection.profile(), summary.locks, kMostLocksOnPage);
  json.integer("lockCount", summary.locks.locks.size());
  json.objects("markers", summary.markers.first,
               [&](const MarkerSummary& marker) { write_marker(json, marker); });
  json.integer("markerCount", summary.markers.name_count);
  write_process_tables(json, summary.processes, kMostProcessesOnPage);
  json.integer("processCount", summary.processes.processes.size());
  write_losses_and_notes(json, summary);
}

void write_number_columns(const StackForest& forest, const EventTable& events,
                          const std::vector<PageMetric>& metrics, const Sink& sink) {
  using Frame = StackForest::Frame;
  using Node = StackForest::Node;
  write_column(forest.frames(), Coding::kDifferences, &Frame::function, sink);
  write_column(forest.frames(), Coding::kValues, &Frame::line, sink);
  write_column(forest.frames(), Coding::kValues, &Frame::category, sink);

  write_column(forest.nodes(), Coding::kDifferences, &Node::depth, sink);
  write_column(forest.nodes(), Coding::kValues, &Node::frame, sink);
  uint32_t folded = 0;  // a node with no weight repeats the one before, which costs next to nothing
  const auto folded_of = [&](const Node& node) {
    return folded = node.folded == kNone ? folded : node.folded;
  };
  write_column(forest.nodes(), Coding::kDifferences, folded_of, sink);

  write_column(events.rows, Coding::kDifferences, &EventTable::Row::tick, sink);
  write_column(events.rows, Coding::kDifferences, &EventTable::Row::node, sink);
  for (size_t i = 0; i < metrics.size(); ++i) {
    const auto steps_in = [step = step_of(metrics[i])](double value) {
      constexpr double kLargestExact = 0x1p51;  // JavaScript has to hold twice this
      return value > 0 ? std::llround(std::min(value / step, kLargestExact)) : 0;
    };
    write_column(events.columns[i], Coding::kValues, steps_in, sink);
  }
}

}  // namespace gyre::report
