#pragma once

// The first process's exit waits for the file, since in a container the collector dies with it.
namespace gyre::agent {

// Call before any other exit handler is registered, so that this one runs last.
void register_exit_handler();

// Returns at once in any other process. In the first, the other threads never run again.
void wait_for_file_at_exit();
// Before the first process runs a program without gyre.
void wait_for_file_before_leaving();

}  // namespace gyre::agent
