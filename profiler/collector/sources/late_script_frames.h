#pragma once

#include "profiler/collector/sources/source.h"

namespace gyre::collector {

// What the last reading of a thread's script frames has found out about its context switches.
struct LateReading {
  uint64_t sleeps = 0;
  uint64_t switches = 0;        // off the CPU, for either reason
  bool may_have_slept = false;  // at the last of those
};

// Adds the script frames to a sample that perf took at `time`. Perf copies only the native stack, so these
// are read now, from a thread that has run on. They are a fair sample of where a running thread is, but may
// not go with the native frames of this one:
//
//   the sampled calls are still open   the stack gets both kinds of frames
//   they have returned                 it gets the script frames, and loses the native ones inside them
//   the thread has gone to sleep       it keeps its native frames, and the loss is counted
//
// Returns whether the innermost native frame is still the one that was sampled.
bool add_late_script_frames(SourceContext& context, LiveProcess& process, LiveThread& thread,
                            LateReading& last, int64_t time, stacks::StackMemory& memory, WalkedStack& stack);

}  // namespace gyre::collector
