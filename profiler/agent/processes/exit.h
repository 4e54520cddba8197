#pragma once

// The first process waits at its exit until the collector has written the profile. In a container, the
// collector is killed as soon as that process ends.
namespace gyre::agent {

// Call before any other exit handler is registered, so that gyre's runs last.
void register_exit_handler();

// In the first process, stops all other threads for good and waits for the profile. In any other, returns at
// once.
void wait_for_file_at_exit();
// Waits for the profile before the first process executes a program that will not load gyre.
void wait_for_file_before_leaving();

}  // namespace gyre::agent
