#pragma once

#include "profiler/collector/resolver/thread_period.h"

namespace gyre::collector {

// A part of an absence in which the thread began or ended no span, and gave no sample of CPU time.
struct AbsencePiece {
  const Absence* absence;
  int64_t start;
  int64_t end;
  uint32_t group;  // of the SpanMap
  int64_t blocked = 0;
  int64_t queued = 0;

  bool is_exact() const { return absence->precision == Absence::kExact; }
};

// Cuts the absences into pieces, in order of time. An exact absence is one piece.
//
// Of any other only the totals are known, and they are shared among its pieces by the evidence. Time off the
// CPU goes where CPU samples are sparse. Blocked time goes next to a sighting, and to the groups of spans in
// which the thread was ever seen blocked, so a span that never sleeps gets none. Queued time goes to the
// groups whose length is not explained otherwise.
std::vector<AbsencePiece> fit_absences(const ThreadPeriod& period, const SpanMap& spans, int64_t interval);

}  // namespace gyre::collector
