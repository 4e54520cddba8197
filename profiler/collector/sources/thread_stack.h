#pragma once

#include "platform/process/blocked_call.h"
#include "profiler/collector/sources/live_process.h"

// Takes the stacks of threads that are not running, from their process's memory.
namespace gyre::collector {

// Fills in the labels of `stack` from those that the thread has open.
void read_labels(const LiveThread& thread, WalkedStack& stack);

// The stack of a thread that is blocked in `call`, with its labels and script frames. If the thread runs
// meanwhile, it may be a mix of two. Returns the error of the last read that failed, or 0.
int take_blocked_stack(LiveProcess& process, LiveThread& thread, const BlockedCall& call, WalkedStack& stack);

}  // namespace gyre::collector
