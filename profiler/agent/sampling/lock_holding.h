// Tells the collector of the stacks that hold the locks which it watches: see buffer::LockWatch.
#pragma once

#include "platform/cpu/registers.h"
#include "profiler/agent/threads/thread_state.h"

namespace gyre::agent {

// Writes an entry for each watched lock that the calling thread owns. Returns their end.
buffer::ProfileEntry* put_held_locks(const ThreadState& thread, buffer::ProfileEntry* out);

// Whether the arguments of a futex call are those of a wake whose stack the collector awaits. True once.
bool claim_awaited_wake(uintptr_t futex, uint64_t operation);
// `frame` is the wrapper's GYRE_THIS_FRAME().
void record_wake(uintptr_t futex, int64_t time, const void* frame);

}  // namespace gyre::agent
