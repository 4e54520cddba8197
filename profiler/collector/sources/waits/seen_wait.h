#pragma once

#include "profiler/collector/sources/source.h"
#include "profiler/collector/sources/waits/shared_memory.h"

namespace gyre::collector {

// How to find the thread that a waiter depends on.
struct Blocker {
  uintptr_t futex = 0;
  ReadOwner read_owner = {};  // empty for a lock with no owner, whose holder is whoever wakes the waiter
  uintptr_t owner_field = 0;  // 0 unless the lock has a word by which its owner's samples can tell
  std::optional<SharedAddress> shared = {};  // of the futex, if it is in shared memory
  bool can_time_out = true;
  bool is_surely_lock = true;  // and not a join, or what may be a condition
};

// One wait of one thread, as a poll has seen it.
struct SeenWait {
  // The frame that goes on top of `stack`.
  Frame leaf(Segment& segment) const {
    return {Frame::kWait, segment.intern_subject(subject), static_cast<uint64_t>(call.number)};
  }

  BlockedCall call;
  proc::SchedulerCounts counts;  // the thread's, which stay the same for as long as the wait lasts
  WalkedStack stack;
  int64_t since;  // when it was first seen
  WaitSubject subject = {};
  std::optional<Blocker> blocker = {};
  bool has_final_name = false;
  bool is_renamed = false;  // since its subject last went into the history

  // What LockHolders knows of it.
  struct Search {
    int64_t next_look = 0;                 // 0 before the first, and INT64_MAX once the wait is over
    std::weak_ptr<SeenWait> holders_wait;  // if the holder was blocked at the last look
    pid_t owner = kNoOwner;
    bool is_deadlocked = false;
    bool awaits_wake = false;
    bool may_extend_hold = false;  // the thread's last hold is of this wait, and no other has come between
  } search = {};
};

// Finds out what a blocked thread waits for, and makes that its `last_wait`. `stack` and `counts` must be of
// the same wait as `call`.
std::shared_ptr<SeenWait> describe_wait(SourceContext& context, LiveProcess& process, LiveThread& thread,
                                        const BlockedCall& call, const proc::SchedulerCounts& counts,
                                        const WalkedStack& stack);

}  // namespace gyre::collector
