#pragma once

#include <span>

#include "profiler/agent/sampling/stack_trail.h"
#include "profiler/agent/threads/thread_state.h"

namespace gyre::agent {

// Walks the calling thread's stack from `registers`, and writes it to `out` with the thread's labels and the
// frames of its language runtime. See HandOverWriter for `goes_in_ring`.
std::span<const buffer::ProfileEntry> capture_stack(ThreadState& thread, const cpu::Registers& registers,
                                                    bool in_handler, buffer::ProfileEntry* out,
                                                    bool goes_in_ring = true);

// False if it is plain that `trace_stack` would fail.
bool may_trace(const ThreadState& thread, std::span<const buffer::ProfileEntry> frames);
// Outside a handler: makes the trail of the `frames` that have just been captured from `caller`, if they can
// have one.
bool trace_stack(const ThreadState& thread, const cpu::FrameState& caller,
                 std::span<const buffer::ProfileEntry> frames, StackTrail& trail);
// Whether a capture from `caller` would give the frames of the trail.
bool is_on_trail(const ThreadState& thread, const cpu::FrameState& caller, const StackTrail& trail);

// The entry that a stack walk would make for a caller's frame at `address`, with its module's id.
buffer::ProfileEntry location_of_call(uintptr_t address);

// Does what a walk does when it first comes to a module. A thread that runs only generated code would never
// come to the runtime that can unwind it.
void meet_module_at(uintptr_t address);

void forget_unwind_rules();

// Call these around anything that may unload a library.
void begin_unloading();
void end_unloading();
void restart_stack_capture_after_fork();

}  // namespace gyre::agent
