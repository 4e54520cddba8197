#pragma once

#include <pthread.h>

#include "profiler/agent/threads/thread_state.h"

// The life of a profiled thread.
namespace gyre::agent {

void prepare_for_threads();

// Makes `thread`, fresh from reserve_thread_state, the calling thread's, and starts its clock.
void begin_thread(ThreadState& thread);
void end_thread(ThreadState& thread);

// The calling thread's state, which is made if the thread began without gyre's knowing. May be null.
ThreadState* ensure_thread();

// Starts the clock of a thread that was there before gyre. Its first signal lands on its own stack.
bool adopt_thread(pid_t tid);
// Tells a new collector of a thread that has a state, and starts its clock again.
void rearm_thread(ThreadState& thread);

// Takes back the state of a thread that has ended without giving it back: by a bare exit system call, or
// adopted and before its first clock signal. Returns whether it has ended.
bool reclaim_if_ended(ThreadState& thread);

// What only the thread itself can set up. In a handler, `context` is what it will return to.
void settle_thread(ThreadState& thread, ucontext_t* context);

// In the child of a fork: forgets the other threads, and carries on with this one under its new id.
void keep_only_this_thread(ThreadState* thread);

// Tells the collector that a thread has a new name.
void announce_thread_name(pid_t tid, const char* name);
pid_t thread_id_of(pthread_t thread);

}  // namespace gyre::agent
