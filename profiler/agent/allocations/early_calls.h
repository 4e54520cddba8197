#pragma once

#include "profiler/agent/allocations/tracker.h"

// The constructors of the program's libraries run before gyre's, when no setting has been read and there is
// no collector. Their calls to the allocator, the "early calls", are logged here in private memory, and
// replayed into the Tracker once gyre has started.
namespace gyre::agent::allocations {

// The sampling distance that the environment asks for, or 0 for no sampling. If that cannot be determined
// yet, it is kEveryBlock, and the replay does the sampling.
uint64_t early_distance();

// Logs a block that was sampled at the mean distance `distance`. `frame` is the wrapper's frame address.
void note_early_allocation(uintptr_t address, uint64_t size, uint64_t distance, const void* frame);
void note_early_free(uintptr_t address);

// Replays the logged calls into `tracker`, unless it is null, and clears the log.
void replay_early_calls(Tracker* tracker);

}  // namespace gyre::agent::allocations
