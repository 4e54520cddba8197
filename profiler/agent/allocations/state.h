#pragma once

#include "profiler/agent/allocations/functions.h"
#include "profiler/agent/allocations/tracker.h"

// What the wrappers need to know of the recording.
namespace gyre::agent::allocations {

// Until gyre has started, and knows whether it samples allocations.
inline constinit std::atomic<bool> is_early = true;

struct ThreadSampler {
  Mode mode = Mode::kOff;  // in which it was seeded
  buffer::ByteSampler bytes;
};

inline thread_local constinit ThreadSampler sampler;

// Null if this process has none, or the recording has ended.
Tracker* current_tracker();

}  // namespace gyre::agent::allocations
