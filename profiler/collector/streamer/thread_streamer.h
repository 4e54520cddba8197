#pragma once

#include "profiler/collector/history/history.h"
#include "profiler/collector/streamer/summary.h"
#include "profiler/collector/streamer/thread_tables.h"
#include "profiler/collector/streamer/wait_placement.h"

namespace gyre::collector {

// How a file's spans become rows. The format has no weights, so a row stands for one interval.
struct RowPlan {
  Window window;
  int64_t interval;
  // No span gets more rows than this, so that the file stays loadable.
  int64_t most_rows_of_wait;
  int64_t most_rows_of_work;

  // The part of a span that is in the window. CPU time counts whole, where its sample was taken.
  std::optional<Span> clip(Span span) const;
  int64_t most_rows_of(const PlacedSpan& placed) const;
  gecko::Milliseconds since_start(int64_t time) const {
    return {std::clamp(time, window.from, window.to) - window.from};
  }
};

// Writes the samples, markers and tables of one thread.
class ThreadStreamer {
 public:
  ThreadStreamer(gecko::Writer& json, const RowPlan& plan, const Snapshot::Thread& thread,
                 FileCatalogue& file, ProcessCatalogue& process, GeneratedCode* generated_code,
                 Summary& summary)
      : json_(json),
        plan_(plan),
        thread_(thread),
        file_(file),
        tables_(file, process, generated_code),
        summary_(summary) {}

  void write_samples();
  // A process's allocations go with its main thread's.
  void write_markers(const ProcessInfo& process, size_t allocation_budget);
  void write_tables() const { tables_.write(json_); }

 private:
  std::vector<PlacedSpan> spans_in_order() const;
  void write_rows(const PlacedSpan& placed, int64_t rows);
  std::optional<gecko::Milliseconds> event_delay(const Span& span, int64_t time);
  void write_open_span(const std::string& name, int64_t start);
  void write_marker(const Segment& segment, const StoredMarker& marker);
  void write_marker_data(const Segment& segment, const StoredMarker& marker);

  gecko::Writer& json_;
  const RowPlan& plan_;
  const Snapshot::Thread& thread_;
  FileCatalogue& file_;
  ThreadTables tables_;
  Summary& summary_;

  int64_t last_row_time_ = INT64_MIN / 2;
  int64_t unwritten_cpu_time_ = 0;
  std::vector<Stall> stalls_;
  size_t next_stall_ = 0;
  int64_t last_idle_time_ = 0;
};

}  // namespace gyre::collector
