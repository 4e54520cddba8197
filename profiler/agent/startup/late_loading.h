#pragma once

#include "profiler/agent/linking/rebinding.h"
#include "profiler/agent/threads/thread_state.h"

// What the library has to make up for when it is loaded into a running process, by `gyre record -p` or by
// dlopen. It is behind libc in the loader's search order, so its wrappers must be installed by rebinding. And
// the process has threads already, which must be registered (see threads.h).
namespace gyre::agent {

// Whether some thread may be registered and not yet set up.
inline constinit std::atomic<bool> has_registered_threads = false;

// The rebindings that install all wrappers but the allocator's.
std::span<const Rebinding> wrappers();

// After a load by dlopen: installs the wrappers, and registers the threads that /proc lists.
void instrument_running_process();

// Whether a thread from gyre's pthread_create has a state that does not hold its id yet. To register threads
// by id at such a moment could give it a second state.
bool is_any_thread_starting();

// Sets up the calling thread as its first clock signal would, and is as signal-safe. `sp` is an address on
// the stack that the program was using.
void set_up_outside_handler(ThreadState& thread, uintptr_t sp);
// Sets up the calling thread if it is registered and has had no clock signal yet.
void set_up_if_registered();

}  // namespace gyre::agent
