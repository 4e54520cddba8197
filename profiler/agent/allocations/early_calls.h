#pragma once

#include "profiler/agent/allocations/tracker.h"

// The constructors of the program's libraries run before gyre's, when no setting has been read and there is
// no collector. What they allocate and free is noted here, and sampled afterwards.
namespace gyre::agent::allocations {

// False if the environment shows that allocations will not be sampled.
bool early_calls_may_matter();

void note_early_allocation(uintptr_t address, uint64_t size, const void* frame);
void note_early_free(uintptr_t address);

// Gives them to `tracker`, unless it is null, and forgets them.
void replay_early_calls(Tracker* tracker);

}  // namespace gyre::agent::allocations
