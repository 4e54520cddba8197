#pragma once

#include "profiler/collector/history/history.h"
#include "profiler/collector/resolver/thread_period.h"

namespace gyre::collector {

// Reads one thread of a snapshot a period at a time, so that a long history is never copied whole.
class PeriodReader {
 public:
  // A period has up to about `most_events` spans, absences and markers.
  PeriodReader(const Snapshot::Thread& thread, const Window& window, size_t most_events);

  // Empty after the last.
  std::optional<ThreadPeriod> next();

 private:
  // A place in one of the lists that each part of the thread has.
  struct Position {
    size_t part = 0;
    size_t index = 0;
  };

  // Visits items from `position` on, until `visit(segment, item)` returns false. That item is the next again.
  template <class Item, class Visit>
  void advance(Position& position, std::vector<Item> Track::*list, Visit visit) const;
  void choose_ends(size_t most_events);
  void find_long_instances();

  const Snapshot::Thread& thread_;
  const Window window_;
  int64_t from_;               // of the next period
  std::vector<int64_t> ends_;  // of all the periods
  size_t periods_read_ = 0;
  // Markers are stored when they end. These are the spans that begin in an earlier period than that.
  std::vector<SpanMap::Instance> long_instances_;
  Position span_, absence_, marker_;
};

}  // namespace gyre::collector
