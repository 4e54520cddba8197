#include "profiler/formats/gecko/thread_writer.h"

#include <algorithm>

#include "profiler/formats/gecko/frame_table.h"
#include "profiler/formats/gecko/lock_waits.h"
#include "profiler/model/process_label.h"

namespace gyre::gecko {
namespace {

using model::kNone;

constexpr size_t kLongestTrackName = 80;
constexpr int64_t kMillisecond = 1'000'000;
constexpr uint32_t kRowsOfLongWait = 100;
constexpr std::string_view kAllocationMarker = "Native allocation";

enum WrittenPhase : uint8_t { kInstantRow, kIntervalRow, kStartRow };

int64_t nanoseconds(double time) { return milliseconds(time).nanoseconds; }

// The format has no weights, so a span becomes a row for each of its samples.
class SampleRows {
 public:
  SampleRows(Writer& json, const model::Thread& thread, double interval)
      : json_(json), thread_(thread), interval_(nanoseconds(interval)) {}

  // The rows are spread over the span, or over as much of it as the row before leaves.
  void write(const model::Span& span) {
    unwritten_cpu_time_ += static_cast<int64_t>(span.cpu_ns);
    if (span.samples == 0) return;
    const int64_t end = nanoseconds(span.time);
    auto intervals = static_cast<int64_t>(span.intervals);
    // A thread's first tick stands for a whole interval, however soon after its start it comes.
    const int64_t start = std::max({last_time_, end - intervals * interval_,
                                    std::min(std::max(thread_start_, nanoseconds(span.earliest)), end)});
    const int64_t step = (end - start) / span.samples;
    // The times within a long wait are made up, and whole milliseconds make the file half as large.
    const int64_t grid =
        span.is_wait() && span.samples >= kRowsOfLongWait && step >= kMillisecond ? kMillisecond : 1;
    for (int64_t left = span.samples; left > 0; --left) {
      const int64_t time = left == 1 ? end : (end - (left - 1) * step) / grid * grid;
      const int64_t weight = intervals / left;
      const int64_t cpu_time = span.is_wait() ? 0 : unwritten_cpu_time_ / left;
      intervals -= weight;
      unwritten_cpu_time_ -= cpu_time;
      json_.array([&] {
        json_.value(span.stack);
        json_.value(Milliseconds{time});
        json_.value(event_delay(span, time));
        json_.value(cpu_time);
        if (weight != 1 || span.frame_number != 0) json_.value(weight);
        if (span.frame_number != 0) json_.value(span.frame_number);
      });
    }
    last_time_ = end;
  }

 private:
  // The time since the last heartbeat. A loop that waits for events has none to answer.
  std::optional<Milliseconds> event_delay(const model::Span& span, int64_t time) {
    const std::vector<model::TimeRange>& stalls = thread_.stalls;
    if (stalls.empty()) return std::nullopt;
    if (span.activity == model::Span::kWaitForEvents) last_idle_time_ = time;
    while (stall_ + 1 < stalls.size() && nanoseconds(stalls[stall_].end) < time) ++stall_;
    const int64_t start = nanoseconds(stalls[stall_].start);
    const bool is_stalled = time >= start && time <= nanoseconds(stalls[stall_].end);
    return Milliseconds{is_stalled ? time - std::max(start, last_idle_time_) : 0};
  }

  Writer& json_;
  const model::Thread& thread_;
  const int64_t interval_;
  const int64_t thread_start_ = nanoseconds(thread_.start);
  int64_t last_time_ = 0;
  int64_t unwritten_cpu_time_ = 0;
  size_t stall_ = 0;
  int64_t last_idle_time_ = INT64_MIN;
};

class ThreadWriter {
 public:
  ThreadWriter(Writer& json, model::Stream& stream, FileCatalogue& file, ProcessCatalogue& process)
      : json_(json), stream_(stream), file_(file), frames_(stream.profile(), file, process) {}

  // The stacks come first. They can be far more than fit in memory, and only one pass gives them.
  void write(uint32_t index) {
    const model::Thread& thread = stream_.profile().threads[index];
    write_identity(thread, stream_.profile().process(thread));
    json_.key("stackTable").table({"prefix", "frame"}, [&] { write_stacks(index); });
    json_.key("samples").table({"stack", "time", "eventDelay", "threadCPUDelta", "gyreWeight", "gyreFrame"},
                               [&] {
                                 SampleRows rows(json_, thread, stream_.profile().files.front().interval);
                                 stream_.read_again(model::Stream::kSpans, [&](const model::Thread& part) {
                                   part.spans.for_each([&](const model::Span& span) { rows.write(span); });
                                 });
                               });
    lock_waits_.write_holds(json_, frames_, stream_);
    json_.key("markers").table({"name", "startTime", "endTime", "phase", "category", "data"}, [&] {
      lock_waits_.write_markers(json_, frames_);
      if (!has_markers_) return;
      stream_.read_again(model::Stream::kMarkersAndAllocations, [&](const model::Thread& part) {
        for (const model::Marker& marker : part.markers) write_marker(part, marker);
        for (const model::Allocation& allocation : part.allocations) write_allocation(allocation);
      });
    });
    frames_.write(json_, [&](const FrameTable::VisitName& visit) {
      stream_.read_again(model::Stream::kMarkersAndAllocations, [&](const model::Thread& part) {
        for (const model::Marker& marker : part.markers) visit(marker.name);
      });
    });
  }

 private:
  // An id is a number, unless it has a suffix.
  void write_id(std::string_view key, const std::string& id) {
    id.find('.') == std::string::npos ? json_.member(key, std::stoll(id)) : json_.member(key, id);
  }

  void write_identity(const model::Thread& thread, const model::Process& process) {
    json_.member("name", thread.is_main ? "GeckoMain" : thread.name);
    json_.member("gyreName", thread.name);
    json_.member("processName", process.name);
    // The viewer names a track by this, if it is there, and leaves it out of an upload along with URLs.
    if (const std::string label = thread.is_main ? label_of(process, kLongestTrackName) : process.name;
        label != process.name)
      json_.member("eTLD+1", label);
    json_.member("processType", "default");
    write_id("pid", process.pid);
    write_id("tid", thread.tid);
    json_.member("registerTime", milliseconds(thread.start));
    json_.member("unregisterTime", milliseconds(thread.end));
    if (!thread.is_main || process.serial.empty()) return;
    write_id("gyreProcess", process.serial);
    write_id("gyreFamily", process.family);
    json_.member("gyreGeneration", static_cast<int64_t>(process.generation));
  }

  void write_stacks(uint32_t thread) {
    size_t written = 0;
    stream_.read(thread, [&](const model::Thread& part, bool stacks_end) {
      has_markers_ |= !part.markers.empty() || !part.allocations.empty();
      if (!part.allocations.empty()) frames_.string(kAllocationMarker);  // ahead of the markers' names
      lock_waits_.read(stream_.profile(), part);
      if (!stacks_end) return;
      frames_.put_functions_before_labels();
      for (const model::Stack& stack : stream_.profile().stacks) {
        json_.row(stack.prefix == kNone ? std::nullopt : std::optional(written + stack.prefix),
                  frames_.row_of(stack.frame));
      }
      written += stream_.profile().stacks.size();
    });
  }

  void write_stack(uint32_t stack, double time) {
    json_.key("samples").table({"stack", "time"}, [&] { json_.row(stack, milliseconds(time)); });
  }

  void write_marker(const model::Thread& thread, const model::Marker& marker) {
    const WrittenPhase phase = marker.unfinished ? kStartRow : marker.instant ? kInstantRow : kIntervalRow;
    const bool is_of_code = marker.kind == model::Marker::kGeneratedCode;
    json_.array([&] {
      json_.value(frames_.marker_name(marker.name));
      json_.value(milliseconds(marker.start));
      json_.value(phase == kIntervalRow ? std::optional(milliseconds(marker.end)) : std::nullopt);
      json_.value(int{phase});
      json_.value(static_cast<int>(is_of_code ? model::FrameKind::kGenerated : model::FrameKind::kLabel));
      marker.unfinished ? json_.value(nullptr) : json_.object([&] { write_marker_data(thread, marker); });
    });
  }

  void write_marker_data(const model::Thread& thread, const model::Marker& marker) {
    const auto fields = std::span(thread.fields).subspan(marker.first_field, marker.field_count);
    const MarkerSchema schema(marker, fields);
    json_.member("type", file_.schema_name(schema));
    for (size_t i = 0; i < fields.size(); ++i) {
      if (fields[i].type == model::Field::kText) {
        json_.member(schema.fields[i].key, fields[i].text);
      } else if (std::isfinite(fields[i].number)) {
        json_.member(schema.fields[i].key, fields[i].number);
      }
    }
    if (marker.stack == kNone) return;
    json_.key("stack").object([&] {
      json_.member("tid", std::stoll(thread.tid));
      write_stack(marker.stack, marker.end);
    });
  }

  void write_allocation(const model::Allocation& allocation) {
    json_.array([&] {
      json_.value(frames_.string(kAllocationMarker));
      json_.value(milliseconds(allocation.time));
      json_.value(nullptr);
      json_.value(int{kInstantRow});
      json_.value(static_cast<int>(model::FrameKind::kOther));
      json_.object([&] {
        json_.member("type", kAllocationMarker);
        json_.member("size", static_cast<int64_t>(allocation.bytes));
        json_.member("gyreCount", std::round(allocation.blocks * 1000) / 1000);
        json_.member("memoryAddress", allocation.address);
        json_.member("threadId", allocation.tid);
        if (allocation.origin != model::Origin::kHere)
          json_.member("gyreFrom", allocation.origin == model::Origin::kParent ? "parent" : "earlier");
        if (allocation.stack != kNone)
          json_.key("stack").object([&] { write_stack(allocation.stack, allocation.time); });
      });
    });
  }

  Writer& json_;
  model::Stream& stream_;
  FileCatalogue& file_;
  FrameTable frames_;
  LockWaitWriter lock_waits_;
  bool has_markers_ = false;
};

}  // namespace

void write_thread(Writer& json, model::Stream& stream, uint32_t thread, FileCatalogue& file,
                  ProcessCatalogue& process) {
  ThreadWriter(json, stream, file, process).write(thread);
}

}  // namespace gyre::gecko
