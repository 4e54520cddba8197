#pragma once

#include <span>
#include <string>
#include <unordered_map>

#include "platform/blocked_call.h"

namespace gyre::attach {

// What it costs the program if a thread is borrowed, from the least up.
enum class StopCost {
  kAsleep,
  kRunning,        // or in a timed call that has only just begun
  kLateTimeout,    // its call's timeout begins again
  kSplitTransfer,  // its call is split, and completed by gyre's code
  // No thread is stopped at these:
  kCutShort,  // its call would return early
  kNotNow,    // it would not stop, or its timeout has begun again already
  kEnded,
};

// Whether the call transfers its whole count unless a signal comes, and can be made again for the rest.
bool transfers_all(pid_t tid, int64_t call, std::span<const uint64_t> arguments);

// Judges a process's threads from /proc, without waking them. The kernel does not tell how long a call has
// lasted, so this remembers how often each thread had gone to sleep when it last looked.
class StopCosts {
 public:
  explicit StopCosts(pid_t pid) : pid_(pid) {}

  StopCost of(pid_t tid);
  // With the thread's status file and call, just read.
  StopCost of(pid_t tid, const std::string& status, const std::optional<BlockedCall>& call);

  // Call when the threads go unwatched for a while: a call that is new by then may be old already.
  void lose_track();

  // Call while the thread is stopped, just before it is let go.
  void note_stop(pid_t tid, bool goes_back_to_sleep);

 private:
  struct History {
    uint64_t sleeps = 0;
    int64_t noticed_at = 0;    // when that count was seen to change, or 0
    int64_t restarted_at = 0;  // when the call was first stopped, or 0
    int64_t cpu_time = 0;      // when it was first seen running since, or 0
  };
  struct Thread {
    History history;
    bool is_watched = false;
    bool was_in_transfer = false;  // that a stop would cut short, when it was last seen asleep
  };

  StopCost of_running(pid_t tid, Thread& thread) const;
  StopCost of_call(pid_t tid, const BlockedCall& call, const History& history) const;

  pid_t pid_;
  std::unordered_map<pid_t, Thread> threads_;
};

}  // namespace gyre::attach
