#pragma once

// Allocation sampling, as the rest of the library sees it. docs/memory.md has the whole picture.
namespace gyre::agent::allocations {

// Call once the process has joined a recording.
void begin();
// Call at the end of the library's start, whether it has joined one or not.
void end_early_calls();
// Call in the child of a fork, once it is connected or disconnected.
void after_fork();

}  // namespace gyre::agent::allocations
