#pragma once

#include "profiler/collector/sources/wait_sampler.h"

namespace gyre::collector {

// Brings what is known of a process up to date with an event from its ledger: of a thread, of generated
// code, or of an exec. Returns false if the event is a request, which is left to the caller.
bool apply_event(LiveProcess& process, const buffer::Event& event, int64_t time, History& history,
                 WaitSampler& waits);

}  // namespace gyre::collector
