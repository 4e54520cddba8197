#pragma once

#include <pthread.h>

#include "profiler/agent/threads/thread_state.h"

// Starts and ends the profiling of threads.
//
// A thread that is created through a wrapper calls `begin_thread` before the program's code runs. Any other
// thread, such as one that is older than an attach, gets there in two stages. First any thread can register
// it, which gives it a state and a timer. Then it sets itself up, usually at its first clock signal, since
// only a thread itself can set its signal stack and its thread-local variables.
namespace gyre::agent {

// Before glibc 2.34, call it again when the process has loaded libpthread.
void prepare_for_threads();

// Assigns `thread`, which comes from reserve_thread_state, to the calling thread, and starts its timer.
void begin_thread(ThreadState& thread);
void end_thread(ThreadState& thread);

// The calling thread's state. The thread is registered and set up now if it has not been. Null if that fails.
ThreadState* ensure_thread();

// Gives a running thread a state and a timer. Its first clock signal is handled on its own stack, since it
// has no signal stack yet.
bool register_thread(pid_t tid);
// Tells a new collector of a thread that already has a state, and restarts its timer.
void reregister_thread(ThreadState& thread);

// Frees the state of a thread that has ended without calling `end_thread`: one that made a raw exit system
// call, or was registered but never set up. Returns whether the thread has ended.
bool reclaim_if_ended(ThreadState& thread);

// Sets the calling thread's signal stack, `this_thread` and stack bounds. In a signal handler, pass its
// `context`, and otherwise null.
void set_up_own_thread(ThreadState& thread, ucontext_t* context);

// Call in the child of a fork. It frees the other threads' states, and restarts this thread's timer under its
// new id.
void keep_only_this_thread(ThreadState* thread);

// Tells the collector that a thread has a new name.
void announce_thread_name(pid_t tid, const char* name);
pid_t thread_id_of(pthread_t thread);

}  // namespace gyre::agent
