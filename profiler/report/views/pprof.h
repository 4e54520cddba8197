#pragma once

#include "profiler/report/selection/selection.h"

namespace gyre::report {

// Not compressed. A memory metric gives all four heap types, and is the default among them.
void write_pprof(const Selection& selection, const Metric& metric, const Sink& sink);

}  // namespace gyre::report
