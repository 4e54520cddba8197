#pragma once

#include "profiler/report/html/stack_forest.h"

namespace gyre::report {

// A metric that a page offers.
struct PageMetric {
  std::string_view name;
  std::string_view label;  // on its switch
  std::string_view title;
  Metric measured;
  bool is_only_waits = false;  // of its events, only the waits that are not for work count
};

// A page's time is counted in ticks, and its ranges are whole ticks. A tick is a power of ten nanoseconds, so
// a range has exactly the samples that --from and --to give for the times that the page shows.
struct Ticks {
  // Ticks are no longer than the interval, unless the profile is so large that its samples have to be merged.
  explicit Ticks(const Selection& selection);

  // Counted from `first`. Times outside the recording go to its edges.
  uint32_t of(double milliseconds) const;

  int64_t nanoseconds = 1000;
  int64_t first = 0;
  uint32_t count = 1;
};

// The samples and allocations of a selection, with a column of values for each metric. Those of one thread,
// tick and node are one row. The rows are in that order.
struct EventTable {
  struct Row {
    uint32_t thread, tick, node;

    auto operator<=>(const Row&) const = default;
    template <class Hash>
    friend Hash AbslHashValue(Hash hash, const Row& row) {
      return Hash::combine(std::move(hash), row.thread, row.tick, row.node);
    }
  };

  EventTable(const Selection& selection, const std::vector<PageMetric>& metrics, const Ticks& ticks,
             const StackForest& forest);

  std::vector<Row> rows;
  std::vector<std::vector<double>> columns;
};

}  // namespace gyre::report
