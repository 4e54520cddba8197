#pragma once

#include "profiler/agent/allocations/tracker.h"

// What the wrappers need to know of the recording.
namespace gyre::agent::allocations {

// Until gyre has started, and knows whether it samples allocations.
inline constinit std::atomic<bool> is_early = true;

inline thread_local constinit buffer::ByteSampler sampler;

// Null if this process has none, or the recording has ended.
Tracker* current_tracker();

}  // namespace gyre::agent::allocations
