#pragma once

#include "profiler/agent/allocations/tracker.h"

// The constructors of the program's libraries run before gyre's, when no setting has been read and there is
// no collector. The blocks that they allocate and free are noted here, and recorded afterwards.
namespace gyre::agent::allocations {

// The distance that the environment asks for, or 0 for no sampling. If it cannot be told, kEveryBlock.
uint64_t early_distance();

// Loads the unwinder at the first call, and not at whichever one chance picks.
void prepare_for_early_stacks();

// For a block that was picked at `distance`.
void note_early_allocation(uintptr_t address, uint64_t size, uint64_t distance, const void* frame);
void note_early_free(uintptr_t address);

// Gives them to `tracker`, unless it is null, and forgets them.
void replay_early_calls(Tracker* tracker);

}  // namespace gyre::agent::allocations
