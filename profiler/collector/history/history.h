#pragma once

#include <deque>
#include <functional>
#include <memory>

#include "profiler/collector/history/segment.h"

namespace gyre::collector {

// The part of the history that goes into one file.
struct Window {
  int64_t from = 0;
  int64_t to = 0;
  // After a rotation: everything in this segment and later ones, even if it is older than `from`. A sample
  // that was still being written at the cut is then in neither file twice, nor missing from both.
  std::optional<uint64_t> first_segment = {};

  bool holds(int64_t time) const { return (first_segment || time >= from) && time <= to; }
};

// A window's data, by process and thread. It is a thing apart, which another thread can write out.
struct Snapshot {
  struct Part {
    const Segment* segment;
    const Track* track;
  };
  // A span that the program has begun and not ended.
  struct OpenSpan {
    std::string name;
    int64_t start;
    uint16_t depth;
  };
  struct Thread {
    ThreadInfo info;
    std::vector<Part> parts = {};
    std::vector<OpenSpan> open_spans = {};
  };
  struct Process {
    ProcessInfo info;
    std::vector<Thread> threads = {};  // the main thread first
  };

  Window window;
  std::vector<Process> processes;  // in order of arrival
  LossCounts losses = {};
  size_t history_limit = 0;  // in bytes, by which a writer sizes its tables
  std::vector<std::shared_ptr<const Segment>> segments;

  // Makes it smaller, for a writer that has run out of memory: the older half of the segments goes, and is
  // counted, or else the allocations. False if there is nothing left to drop.
  bool shrink();
};

// All that has been recorded, as a queue of segments. The oldest are dropped to keep within the limits.
//
// A snapshot keeps its segments alive until it has been written, though the queue may have dropped them. The
// queue and such memory together may pass the limit by three eighths. Beyond that the queue gets shorter.
class History {
 public:
  // A `max_age` of 0 is no limit.
  History(size_t max_bytes, int64_t max_age, int64_t now);

  Segment& current() { return *current_; }
  void add_loss(Loss::Cause cause, uint64_t count, int64_t time);

  size_t max_bytes() const { return max_bytes_; }
  // The next `seal` drops what is over the new limit.
  void set_max_bytes(size_t bytes) { max_bytes_ = bytes; }
  bool current_is_full(int64_t now) const;
  // Freezes the current segment, begins another, and drops what the limits no longer allow.
  void seal(int64_t now);
  // Drops frozen segments that nothing needs any more. That is no loss.
  void drop_before(int64_t time);

  // Of the frozen segments.
  Snapshot snapshot(Window window) const;

  // Counts memory that a writer holds, for as long as it is alive.
  void count_while_held(const std::shared_ptr<const void>& memory, size_t bytes);
  // Whether writers hold so much that another snapshot should wait.
  bool is_crowded();

  size_t bytes() const { return frozen_bytes_ + current_->bytes(); }
  int64_t oldest_time() const { return frozen_.empty() ? current_->start : frozen_.front()->start; }

 private:
  void drop_oldest();

  size_t max_bytes_;
  int64_t max_age_;
  std::deque<std::shared_ptr<const Segment>> frozen_;
  size_t frozen_bytes_ = 0;
  std::shared_ptr<Segment> current_;
  std::vector<std::pair<std::weak_ptr<const void>, size_t>> held_;
  int64_t trimmed_until_ = 0;
  uint64_t trimmed_spans_ = 0;
};

}  // namespace gyre::collector
