#pragma once

#include <vector>

#include "profiler/collector/history/segment.h"

namespace gyre::collector {

struct PlacedSpan {
  Span span;
  const Segment* segment;
  int64_t whole_duration;  // of the wait that this is a piece of
};

// A wait's length is known well, but its place only to within a poll, while a CPU sample has its exact time.
// So each wait is moved into the gaps that the samples around it leave, in pieces if need be.
//
// `spans` are one thread's, and nothing is moved out of `from` to `to`. The result is in order of time.
std::vector<PlacedSpan> place_waits(std::vector<PlacedSpan> spans, int64_t from, int64_t to,
                                    int64_t interval);

}  // namespace gyre::collector
