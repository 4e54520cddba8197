#pragma once

#include <cstdint>

// Allocation sampling, as the rest of the library sees it. docs/memory.md has the whole picture.
namespace gyre::agent::allocations {

// Starts sampling, if the recording asks for it. Call once the process has joined a recording.
void begin();
// Ends the phase that early_calls.h describes. Call at the end of the library's start-up, whether or not the
// process has joined a recording.
void end_early_calls();
// Call with an address in a library that is being initialised, since it may be a runtime with pools.
void note_new_library(uintptr_t address);
// Moves the live blocks to the child's own record. Call in the child of a fork, after it has connected to the
// collector or failed to.
void after_fork();

}  // namespace gyre::agent::allocations
