#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>

#include "platform/process/blocked_call.h"
#include "platform/signal_safe/signal_mask.h"
#include "platform/trace/traced_thread.h"

namespace gyre {

// A thread that is not running: either stopped by ptrace, or left asleep in a call that a stop would disturb.
struct PausedThread {
  std::unique_ptr<TracedThread> stopped;  // null if the thread was left asleep
  BlockedCall asleep_in;                  // set only if it was left asleep
  uint64_t switches = 0;                  // its voluntary context switches when it was left asleep

  uint64_t pc() const { return stopped ? stopped->registers().pc() : asleep_in.pc; }
  uint64_t sp() const { return stopped ? stopped->registers().sp() : asleep_in.sp; }
};

// Keeps every thread of another process from running while this object lives, in a way that the process does
// not notice. A thread that was left asleep may wake at any time, so check `undisturbed` after reading.
//
// The calling thread's signals are blocked meanwhile, so that Ctrl-Z cannot leave the process stopped.
class ProcessPause {
 public:
  // Stops each thread on which a stop has at most the `tolerated` effect. Throws an Error if the process
  // cannot be traced, ends, or has a thread that does not stop.
  ProcessPause(pid_t pid, StopEffect tolerated);

  const std::map<pid_t, PausedThread>& threads() const { return threads_; }

  // Lets the stopped threads that `wanted` picks run briefly, and pauses them again. False if it picks none.
  bool advance(const std::function<bool(const TracedThread&)>& wanted);

  // Whether the threads that were left asleep have slept throughout.
  bool undisturbed() const;

 private:
  enum class Step { kWaiting, kPaused, kGone };
  struct Pending;

  void pause_all(int64_t watch_ns);
  Step try_to_pause(pid_t tid, Pending& pending, int64_t watch_ns);

  pid_t pid_;
  StopEffect tolerated_;
  int stalls_ = 0;  // each one doubles the time for which `advance` lets threads run
  ScopedSignalBlock blocked_signals_;
  std::map<pid_t, PausedThread> threads_;
};

}  // namespace gyre
