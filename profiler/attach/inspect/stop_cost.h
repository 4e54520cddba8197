#pragma once

#include <span>
#include <string>
#include <unordered_map>

#include "platform/process/blocked_call.h"

namespace gyre::attach {

// What the program would notice if a thread were stopped now, from the least harm to the most.
enum class StopCost {
  kAsleep,         // nothing: it sleeps in a call that simply continues
  kRunning,        // only the pause: it is running, or in a timed call that has only just begun
  kLateTimeout,    // its system call's timeout would start again from the beginning
  kSplitTransfer,  // its read or write would be split in two, and completed by gyre's code
  // gyre never stops a thread at one of the costs below.
  kCutShort,  // its system call would return early, with a short count
  kNotNow,    // it cannot be stopped, or gyre has already restarted its timeout
  kEnded,
};

// Whether the system call transfers its whole count unless a signal comes, and can be repeated for the rest.
bool transfers_all(pid_t tid, int64_t call, std::span<const uint64_t> arguments);

// Estimates the cost of stopping each of a process's threads, from /proc and without waking them. The kernel
// does not tell how long a system call has lasted. So this class remembers how often each thread has gone to
// sleep: when that count rises between two looks, the thread's call has only just begun.
class StopCosts {
 public:
  explicit StopCosts(pid_t pid) : pid_(pid) {}

  StopCost of(pid_t tid);
  // For a caller that has just read the thread's status file and system call.
  StopCost of(pid_t tid, const std::string& status, const std::optional<BlockedCall>& call);

  // Call when the threads will not be looked at for a while. A call that is first seen after such a gap may
  // have begun long before, and must not count as just begun.
  void note_gap();

  // Records gyre's own stop, so that it is not mistaken for a new system call. Call it just before resuming.
  void note_stop(pid_t tid, bool goes_back_to_sleep);

 private:
  struct History {
    uint64_t sleeps = 0;       // the thread's count of voluntary context switches
    int64_t noticed_at = 0;    // when `sleeps` was seen to rise, or 0 if that is not known
    int64_t restarted_at = 0;  // when gyre first stopped, and so restarted, the current call; or 0
    int64_t cpu_time = 0;      // the thread's CPU time when it was first seen running after that sleep, or 0
  };
  struct Thread {
    History history;
    bool is_watched = false;
    bool was_in_transfer = false;  // when last seen asleep, it was in a call that a stop would cut short
  };

  StopCost of_running(pid_t tid, Thread& thread) const;
  StopCost of_call(pid_t tid, const BlockedCall& call, const History& history) const;

  pid_t pid_;
  std::unordered_map<pid_t, Thread> threads_;
};

}  // namespace gyre::attach
