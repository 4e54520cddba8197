#include "profiler/report/views/markers.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>
#include <queue>

#include "profiler/model/interner.h"

namespace gyre::report {
namespace {

constexpr size_t kSlowestOfName = 5;
constexpr size_t kSlowestRows = 6;

struct Instance {
  uint32_t thread;
  const model::Marker* marker;

  double length() const { return marker->end - marker->start; }
};

std::string part_named_by(const model::Category& category) {
  if (category.kind == model::FrameKind::kKernel) return "kernel";
  if (category.kind != model::FrameKind::kWait) return "running";
  if (category.detail == "CPU") return "waiting for a CPU";
  if (category.detail.empty() || category.detail == "Other") return "other waits";
  return category.detail == "I/O" ? "I/O" : absl::AsciiStrToLower(std::string(category.detail));
}

// Tells where the time in some period of a thread went. Each thread's samples are kept as running totals, so
// an answer takes no longer for a long period.
class PartTimes {
 public:
  PartTimes(const Selection& selection, const std::vector<bool>& has_spans) {
    const Profile& profile = selection.profile();
    std::vector<uint32_t> part_of_category;
    part_of_category.reserve(profile.categories.size());
    for (const model::Category& category : profile.categories)
      part_of_category.push_back(names_.intern(part_named_by(category)));
    samples_.resize(has_spans.size());
    if (std::ranges::count(has_spans, true) == 0) return;
    selection.for_each(kWall, [&](const Event& event) {
      if (!has_spans[event.thread]) return;
      samples_[event.thread].resize(names_.size());
      samples_[event.thread][part_of_category[profile.stacks[event.stack].category]].push_back(
          {event.time, event.value / 1e6});
    });
    for (std::vector<Samples>& thread : samples_) {
      for (Samples& samples : thread) {
        if (!std::ranges::is_sorted(samples, {}, &Sample::time))
          std::ranges::sort(samples, {}, &Sample::time);
        for (size_t i = 1; i < samples.size(); ++i) samples[i].total += samples[i - 1].total;
      }
    }
  }

  // A span within another of its name counts in both, as it does in their total.
  SpanParts in(std::span<const Instance> instances) const {
    std::vector<double> sums(names_.size());
    for (const auto& [thread, marker] : instances) {
      for (size_t part = 0; const Samples& samples : samples_[thread])
        sums[part++] += total_before(samples, marker->end) - total_before(samples, marker->start);
    }
    SpanParts parts;
    for (uint32_t part = 0; part < sums.size(); ++part) {
      if (sums[part] > 0) parts.emplace_back(names_[part], sums[part]);
    }
    std::ranges::stable_sort(parts, std::greater(), &SpanParts::value_type::second);
    return parts;
  }

 private:
  struct Sample {
    double time, total;
  };
  using Samples = std::vector<Sample>;

  static double total_before(const Samples& samples, double time) {
    const auto later = std::ranges::lower_bound(samples, time, {}, &Sample::time);
    return later == samples.begin() ? 0 : later[-1].total;
  }

  model::Interner<std::string> names_;
  std::vector<std::vector<Samples>> samples_;  // by thread and part
};

// The markers of one name, and their place in the report.
struct Group {
  std::span<const Instance> instances;
  double total;

  auto rank() const { return std::tuple(-total, -std::ssize(instances)); }
  std::string_view name() const { return instances.front().marker->name; }
  bool operator<(const Group& other) const {
    return rank() != other.rank() ? rank() < other.rank() : name() < other.name();
  }
};

// Those of one name are together, since equal texts of a profile have one address.
std::vector<Instance> selected_markers(const Selection& selection) {
  std::vector<Instance> instances;
  const auto& threads = selection.profile().threads;
  for (uint32_t thread = 0; thread < threads.size(); ++thread) {
    for (const model::Marker& marker : threads[thread].markers) {
      // A span that is open when the range begins belongs to it.
      const double moment = std::clamp(selection.filter().from, marker.start, marker.end);
      if (selection.has_moment(thread, moment)) instances.push_back({thread, &marker});
    }
  }
  std::ranges::stable_sort(instances, {}, [](const Instance& one) { return one.marker->name.data(); });
  return instances;
}

void describe_spans(const Selection& selection, const PartTimes& times, std::vector<Instance>& spans,
                    MarkerSummary& summary) {
  const size_t count = summary.spans = spans.size();
  if (count == 0) return;
  summary.parts = times.in(spans);
  std::ranges::stable_sort(spans, std::greater(), &Instance::length);
  const auto nth_shortest = [&](size_t index) { return spans[count - 1 - index].length(); };
  summary.median = (nth_shortest((count - 1) / 2) + nth_shortest(count / 2)) / 2;
  summary.p99 = nth_shortest((count * 99 + 99) / 100 - 1);
  summary.max = nth_shortest(count - 1);
  for (const Instance& span :
       std::span(spans).first(std::min(count, selection.filter().slowest.value_or(kSlowestOfName))))
    summary.slowest.push_back(
        {&selection.profile().threads[span.thread], span.marker->start, span.length(), times.in({&span, 1})});
}

// "lock 75%, running 25%", of the time that the samples stand for.
std::string describe(const SpanParts& parts) {
  double total = 0;
  for (const auto& [name, time] : parts) total += time;
  std::string text;
  for (const auto& [name, time] : parts) {
    if (time >= total / 200)
      text += fmt::format("{}{} {:.0f}%", text.empty() ? "" : ", ", name, 100 * time / total);
  }
  return text.empty() ? "no samples" : text;
}

void write_parts(JsonOutput& json, const SpanParts& parts) {
  json.object("parts", [&] {
    for (const auto& [name, time] : parts) json.number(name, time);
  });
}

}  // namespace

Markers summarize_markers(const Selection& selection, size_t most_names) {
  const std::vector<Instance> instances = selected_markers(selection);
  std::vector<bool> has_spans(selection.profile().threads.size());
  Markers markers;
  std::priority_queue<Group> first_groups;
  for (auto next = instances.begin(); next != instances.end(); ++markers.name_count) {
    const auto first = next;
    double total = 0;
    for (; next != instances.end() && next->marker->name.data() == first->marker->name.data(); ++next) {
      total += next->length();
      if (!next->marker->instant) has_spans[next->thread] = true;
    }
    first_groups.push({{first, next}, total});
    if (first_groups.size() > most_names) first_groups.pop();
  }
  const PartTimes times(selection, has_spans);
  for (; !first_groups.empty(); first_groups.pop()) {
    const Group& group = first_groups.top();
    MarkerSummary& summary = markers.first.emplace_back();
    summary.name = group.name();
    summary.count = group.instances.size();
    summary.total = group.total;
    std::vector<Instance> spans;
    for (const Instance& instance : group.instances) {
      summary.unfinished += instance.marker->unfinished ? 1 : 0;
      if (!instance.marker->instant) spans.push_back(instance);
    }
    describe_spans(selection, times, spans, summary);
  }
  std::ranges::reverse(markers.first);
  return markers;
}

void write_span_parts(Page& page, std::span<const MarkerSummary> markers) {
  std::vector<Row> rows;
  for (const MarkerSummary& marker : markers) {
    for (bool is_first = true; const auto& [part, time] : marker.parts) {
      rows.push_back({{format_time(time), format_percent(time, marker.total), part,
                       std::string(std::exchange(is_first, false) ? marker.name : "")}});
    }
  }
  if (rows.empty()) return;
  page.heading("Where the spans' time went");
  page.table({{"Time"}, {"%"}, {"Part", Column::kText}, {"Span", Column::kText}}, std::move(rows));
}

// Unless more are asked for, the names share the rows, so that one kind of span does not hide the others.
void write_slowest_spans(Page& page, std::span<const MarkerSummary> markers, std::optional<size_t> wanted) {
  const size_t names =
      std::ranges::count_if(markers, [](const MarkerSummary& marker) { return marker.spans > 0; });
  if (names == 0) return;
  const size_t each = wanted.value_or(std::max<size_t>(kSlowestRows / names, 1));
  std::vector<Row> rows;
  for (const MarkerSummary& marker : markers) {
    for (const SlowSpan& span : std::span(marker.slowest).first(std::min(each, marker.slowest.size()))) {
      rows.push_back({{format_time(span.length), fmt::format("{:.1f} ms", span.start),
                       std::string(marker.name), span.thread->name, describe(span.parts)}});
    }
  }
  page.heading("Slowest spans");
  page.table(
      {{"Length"}, {"Start"}, {"Span", Column::kText}, {"Thread", Column::kText}, {"Parts", Column::kText}},
      std::move(rows));
}

void write_marker(JsonOutput& json, const MarkerSummary& marker) {
  json.text("name", marker.name);
  json.number("count", marker.count);
  json.number("unfinished", marker.unfinished);
  if (marker.spans == 0) return;
  json.number("total_ms", marker.total);
  json.number("median_ms", marker.median);
  json.number("p99_ms", marker.p99);
  json.number("max_ms", marker.max);
  write_parts(json, marker.parts);
  json.objects("slowest", marker.slowest, [&](const SlowSpan& span) {
    json.text("thread", span.thread->name);
    json.text("tid", span.thread->tid);
    json.number("start_ms", span.start);
    json.number("ms", span.length);
    write_parts(json, span.parts);
  });
}

}  // namespace gyre::report
