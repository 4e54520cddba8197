#pragma once

#include "profiler/agent/allocations/functions.h"
#include "profiler/agent/allocations/tracker.h"

// The state that the allocator's wrappers share with allocations.cpp.
namespace gyre::agent::allocations {

// True until gyre has started, and so knows whether it samples allocations. See early_calls.h.
inline constinit std::atomic<bool> is_early = true;

struct ThreadSampler {
  Mode mode = Mode::kOff;  // the route's mode when `bytes` was seeded
  buffer::ByteSampler bytes;
};

inline thread_local constinit ThreadSampler sampler;

// Null if this process does not sample allocations, or the recording has ended.
Tracker* current_tracker();

}  // namespace gyre::agent::allocations
