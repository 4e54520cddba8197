#pragma once

#include "profiler/collector/resolver/thread_period.h"

namespace gyre::collector {

// Lays out a thread's period as spans with stacks, in order of time, and counts the intervals of each.
//
// Every sample that comes of them has a time at which the same spans of the program were open as when its
// stack was taken. So whoever selects samples by a marker's times, here or in Firefox Profiler, gets the
// right ones, however short the marker is.
//
// - Blocked time takes the stack of a sighting within it. A wait that no poll fell in takes that of the
// nearest
//   sighting under the same open spans, in a wait of about the same length. Failing that it is not seen.
// - Time in the run queue takes the stack of the wait that it ends, or else of the nearest CPU sample under
// the
//   same open spans, and gets a leaf of its own.
// - The time that a thread ran under some open spans is their length less its absences, which is far more
//   exact than a count of samples. The samples' CPU time is moved between groups of spans to match, and keeps
//   its total. Thus the parts of a span add up to its length.
std::vector<PlacedSpan> lay_out(ThreadPeriod period, int64_t interval);

}  // namespace gyre::collector
