#pragma once

#include <cstdint>

// Samples threads where perf is refused, by stopping them for a moment with ptrace. It runs in a process of
// its own, so that whatever becomes of the collector, each stop is undone and no thread waits for it.
namespace gyre::stopper {

// Follows the orders on kDescriptor (see protocol.h), until the collector has gone and no thread is stopped.
// `interval` is the least mean time between two samples of a thread. Call it with all signals blocked.
void serve(int64_t interval);

}  // namespace gyre::stopper
