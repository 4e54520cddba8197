#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "profiler/collector/history/segment.h"
#include "profiler/collector/resolver/span_map.h"

namespace gyre::collector {

// A span on its way from the history to a file.
struct PlacedSpan {
  Span span;
  const Segment* segment;                // of its stack, if it has one
  int64_t seen = span.time;              // when the stack was taken
  int64_t earliest = 0;                  // its samples lie between this and `span.time`
  int64_t intervals = 0;                 // that it counts as
  int64_t whole_duration = 0;            // of the absence that it is a piece of
  std::optional<Frame::Kind> leaf = {};  // a frame to add to the stack
};

// What the history has of one thread for some period. Each list is in order of time.
struct ThreadPeriod {
  // The sightings from `start` to `end`, both included.
  std::span<const PlacedSpan> sightings_in(int64_t start, int64_t end) const {
    return {std::ranges::lower_bound(sightings, start, {}, &PlacedSpan::seen),
            std::ranges::upper_bound(sightings, end, {}, &PlacedSpan::seen)};
  }

  int64_t from = 0;
  int64_t to = 0;
  std::vector<PlacedSpan> work;  // the samples of CPU time
  std::vector<PlacedSpan> sightings;
  std::vector<Absence> absences;
  std::vector<SpanMap::Instance> instances;  // in any order
};

}  // namespace gyre::collector
