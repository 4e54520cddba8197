#include "profiler/collector/streamer/thread_streamer.h"

#include <algorithm>
#include <cmath>

#include "profiler/collector/streamer/allocation_markers.h"

namespace gyre::collector {
namespace {

using buffer::FieldType;
using buffer::MarkerKind;

enum Phase { kInstant, kInterval, kIntervalStart };

FileCatalogue::Schema schema_of(const Segment& segment, const StoredMarker& marker) {
  FileCatalogue::Schema schema{marker.kind, {}};
  // The viewer gives these keys a meaning, or has them in every object.
  std::vector<std::string> taken = {"type",    "stack",         "cause",     "startTime",
                                    "endTime", "innerWindowID", "__proto__", ""};
  for (const StoredField& field : std::span(segment.fields).subspan(marker.first_field, marker.field_count)) {
    const std::string label = valid_utf8(segment.strings[field.key]);
    std::string key = label;
    while (std::ranges::count(taken, key) > 0) key += '_';
    taken.push_back(key);
    schema.second.push_back({key, label, field.type});
  }
  return schema;
}

}  // namespace

std::optional<Span> RowPlan::clip(Span span) const {
  if (!span.is_wait()) return window.holds(span.time) ? std::optional(span) : std::nullopt;
  const int64_t start =
      window.first_segment ? span.time - span.duration : std::max(span.time - span.duration, window.from);
  span.time = std::min(span.time, window.to);
  span.duration = span.time - start;
  return span.duration > 0 ? std::optional(span) : std::nullopt;
}

int64_t RowPlan::most_rows_of(const PlacedSpan& placed) const {
  if (!placed.span.is_wait()) return most_rows_of_work;
  if (placed.whole_duration / interval < most_rows_of_wait) return most_rows_of_wait;
  const double share = static_cast<double>(placed.span.duration) / placed.whole_duration;
  return std::max<int64_t>(1, std::llround(share * most_rows_of_wait));
}

std::vector<PlacedSpan> ThreadStreamer::spans_in_order() const {
  std::vector<PlacedSpan> spans;
  for (const auto& [segment, track] : thread_.parts) {
    for (const Span& span : track->spans) {
      if (const auto clipped = plan_.clip(span)) spans.push_back({*clipped, segment, clipped->duration});
    }
  }
  const ThreadInfo& info = thread_.info;
  return place_waits(std::move(spans), std::max(plan_.window.from, info.start),
                     std::min(plan_.window.to, info.end != 0 ? info.end : INT64_MAX), plan_.interval);
}

void ThreadStreamer::write_samples() {
  for (const auto& [segment, track] : thread_.parts)
    stalls_.insert(stalls_.end(), track->stalls.begin(), track->stalls.end());
  absl::flat_hash_map<std::pair<const Segment*, uint32_t>, int64_t> cpu_by_stack;
  // What is left over from a span goes to the next of its kind, so that the rows add up.
  int64_t carried[2] = {plan_.interval / 2, plan_.interval / 2};

  json_.key("samples").table(
      {"stack", "time", "eventDelay", "threadCPUDelta", "gyreWeight", "gyreFrame"}, [&] {
        for (const PlacedSpan& placed : spans_in_order()) {
          const Span& span = placed.span;
          if (!span.is_wait()) {
            const Frame& leaf = placed.segment->frames[placed.segment->stacks[span.stack].second];
            (leaf.kind == Frame::kLoose
                 ? summary_.self_time[{tables_.generated_name(leaf.value, span.time), "JIT"}]
                 : cpu_by_stack[{placed.segment, span.stack}]) += span.duration;
            unwritten_cpu_time_ += span.duration;
            summary_.cpu_time += span.duration;
          }
          if (span.kind == Span::kUser) {
            ++summary_.user_stacks;
            summary_.user_time += span.duration;
          }
          int64_t& carry = carried[span.is_wait() ? 1 : 0];
          carry += span.duration;
          if (carry >= plan_.interval) write_rows(placed, carry / plan_.interval);
          carry %= plan_.interval;
        }
      });
  for (const auto& [stack, duration] : cpu_by_stack)
    summary_.add_self_time(*stack.first, stack.second, duration);
}

// The rows are spread over the span, or over as much of it as the row before leaves.
void ThreadStreamer::write_rows(const PlacedSpan& placed, int64_t rows) {
  const Span& span = placed.span;
  // A wait's ends are uncertain, and its generated code may be retired just after it.
  const int64_t when = span.is_wait() ? span.time - span.duration / 2 : span.time;
  const ThreadTables::Stack stack = tables_.stack(*placed.segment, span.stack, when);
  const int64_t written = std::min(rows, plan_.most_rows_of(placed));
  (span.is_wait() ? summary_.waiting_rows : summary_.running_rows) += written;
  summary_.losses[Loss::kWaitsThinned] += rows - written;
  summary_.losses[Loss::kStackCut] += stack.cut ? written : 0;
  summary_.losses[Loss::kUnwindFailed] += stack.failed ? written : 0;

  // A thread's first tick stands for a whole one, however soon it comes.
  const int64_t earliest = std::min(std::max(plan_.window.from, thread_.info.start), span.time);
  const int64_t start = std::max({last_row_time_, span.time - rows * plan_.interval, earliest});
  const int64_t step = (span.time - start) / written;
  for (int64_t left = written; left > 0; --left) {
    const int64_t time = span.time - (left - 1) * step;
    const int64_t weight = rows / left;
    const int64_t cpu_time = span.is_wait() ? 0 : unwritten_cpu_time_ / left;
    rows -= weight;
    unwritten_cpu_time_ -= cpu_time;
    json_.array([&] {
      json_.value(stack.index);
      json_.value(plan_.since_start(time));
      json_.value(event_delay(span, time));
      json_.value(cpu_time);
      if (weight != 1 || span.frame_number != 0) json_.value(weight);
      if (span.frame_number != 0) json_.value(uint32_t{span.frame_number});
    });
  }
  last_row_time_ = span.time;
}

// The time since the last heartbeat. A loop that waits for events has none to answer.
std::optional<gecko::Milliseconds> ThreadStreamer::event_delay(const Span& span, int64_t time) {
  if (stalls_.empty()) return std::nullopt;
  if (span.kind == Span::kWaitForEvents) last_idle_time_ = time;
  while (next_stall_ + 1 < stalls_.size() && stalls_[next_stall_].end < time) ++next_stall_;
  const Stall& stall = stalls_[next_stall_];
  return gecko::Milliseconds{
      time < stall.start || time > stall.end ? 0 : time - std::max(stall.start, last_idle_time_)};
}

void ThreadStreamer::write_markers(const ProcessInfo& process, size_t allocation_budget) {
  json_.key("markers").table({"name", "startTime", "endTime", "phase", "category", "data"}, [&] {
    for (const auto& [segment, track] : thread_.parts) {
      for (const StoredMarker& marker : track->markers) {
        if (plan_.window.holds(marker.time)) write_marker(*segment, marker);
      }
    }
    if (thread_.info.is_main) write_allocation_markers(json_, plan_, process, allocation_budget, tables_);
    for (const Snapshot::OpenSpan& span : thread_.open_spans) {
      if (span.start <= plan_.window.to) write_open_span(span.name, span.start);
    }
  });
}

void ThreadStreamer::write_open_span(const std::string& name, int64_t start) {
  json_.row(tables_.string(name), plan_.since_start(start), nullptr, int{kIntervalStart}, uint32_t{kLabel},
            nullptr);
}

void ThreadStreamer::write_marker(const Segment& segment, const StoredMarker& marker) {
  const bool is_interval = marker.kind == MarkerKind::kSpan || marker.kind == MarkerKind::kFrame;
  if (marker.kind == MarkerKind::kSpanBegin)
    return write_open_span(segment.strings[marker.name], marker.start);
  json_.array([&] {
    json_.value(tables_.string(segment.strings[marker.name]));
    json_.value(plan_.since_start(is_interval ? std::min(marker.start, marker.time) : marker.time));
    json_.value(is_interval ? std::optional(plan_.since_start(marker.time)) : std::nullopt);
    json_.value(int{is_interval ? kInterval : kInstant});
    json_.value(uint32_t{marker.kind == MarkerKind::kJitNote ? kJit : kLabel});
    json_.object([&] { write_marker_data(segment, marker); });
  });
}

void ThreadStreamer::write_marker_data(const Segment& segment, const StoredMarker& marker) {
  const FileCatalogue::Schema schema = schema_of(segment, marker);
  json_.member("type", file_.schema_name(schema));
  for (size_t i = 0; i < marker.field_count; ++i) {
    const StoredField& field = segment.fields[marker.first_field + i];
    const std::string& key = schema.second[i].key;
    if (field.type == FieldType::kText) {
      json_.member(key, segment.strings[field.text]);
    } else if (std::isfinite(field.number)) {
      json_.member(key, field.type == FieldType::kDuration ? field.number / 1e6 : field.number);
    }
  }
  if (marker.stack == kNone) return;
  json_.key("stack").object([&] {
    json_.member("tid", thread_.info.tid);
    json_.key("samples").table({"stack", "time"}, [&] {
      json_.row(tables_.stack(segment, marker.stack, marker.time).index, plan_.since_start(marker.time));
    });
  });
}

}  // namespace gyre::collector
