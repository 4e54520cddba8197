#pragma once

#include "platform/system/perf_clock.h"
#include "profiler/collector/sources/source.h"

namespace gyre::collector {

// Records when threads are off the CPU and where they wait, from outside, so that they are never woken.
//
// The two are found separately. An AbsenceMeter tells when. Where is only known for the waits that a poll
// falls in, whose stack is read once and recorded as a sighting. The resolver joins them: see
// resolver/timeline.h.
std::shared_ptr<Source> make_wait_source(SourceContext& context, std::shared_ptr<LiveProcess> process,
                                         PerfClocks& perf);

}  // namespace gyre::collector
