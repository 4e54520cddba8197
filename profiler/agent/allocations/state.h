#pragma once

#include <cerrno>

#include "platform/signal_safe/clock.h"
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

inline bool picks(uint64_t size, uint64_t distance, Mode mode) {
  if (sampler.mode != mode)
    sampler = {mode, buffer::ByteSampler(clock::now() ^ sys::to_word(&sampler) << 16)};
  return sampler.bytes.picks(size, distance);
}

class ScopedErrno {
 public:
  ~ScopedErrno() { errno = saved_; }

 private:
  int saved_ = errno;
};

// Null if this process does not sample allocations. Once the recording `has_ended`, it is there only for
// frees.
Tracker* current_tracker();
bool has_ended();

}  // namespace gyre::agent::allocations
