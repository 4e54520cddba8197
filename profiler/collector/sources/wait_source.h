#pragma once

#include "profiler/collector/sources/source.h"

namespace gyre::collector {

// Samples blocked threads from outside, so that they are never woken.
//
// A wait's stack is read once. While the scheduler's counts show that the thread has not run, the wait
// just grows. When they change, they tell exactly how long the thread was off the CPU since the last poll,
// and that time is shared between the wait that ended and the one that is seen next.
std::shared_ptr<Source> make_wait_source(SourceContext& context, std::shared_ptr<LiveProcess> process);

}  // namespace gyre::collector
