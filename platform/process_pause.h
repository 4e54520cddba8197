#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>

#include "platform/blocked_call.h"
#include "platform/signal_safe/signal_mask.h"
#include "platform/traced_thread.h"

namespace gyre {

// A thread that stands still: stopped, or asleep in a call that a stop would disturb and so left alone.
struct PausedThread {
  std::unique_ptr<TracedThread> stopped;  // null if it was left alone
  BlockedCall asleep_in;                  // if it was left alone
  uint64_t switches = 0;                  // how often it had given up the CPU by then

  uint64_t pc() const { return stopped ? stopped->registers().pc() : asleep_in.pc; }
  uint64_t sp() const { return stopped ? stopped->registers().sp() : asleep_in.sp; }
};

// Holds every thread of another process still for as long as it lives, in a way that the process does not
// notice. A thread that was left alone may wake at any time, so ask `undisturbed` after reading.
//
// The calling thread's signals are blocked meanwhile: Ctrl-Z must not leave the process stopped.
class ProcessPause {
 public:
  // Stops the threads on which that has `tolerated` effect or less. Throws an Error if the process cannot
  // be traced, ends, or has a thread that does not stop.
  ProcessPause(pid_t pid, StopEffect tolerated);
  ProcessPause(const ProcessPause&) = delete;
  ProcessPause& operator=(const ProcessPause&) = delete;

  const std::map<pid_t, PausedThread>& threads() const { return threads_; }

  // Lets the stopped threads that `wanted` picks run for a moment. False if it picks none.
  bool advance(const std::function<bool(const TracedThread&)>& wanted);

  // Whether the threads that were left alone have slept throughout.
  bool undisturbed() const;

 private:
  enum class Step { kWaiting, kPaused, kGone };
  struct Approach;

  void pause_all(int64_t watch_ns);
  Step approach(pid_t tid, Approach& approach, int64_t watch_ns);

  pid_t pid_;
  StopEffect tolerated_;
  int stalls_ = 0;  // each doubles the moment that `advance` gives
  ScopedSignalBlock blocked_signals_;
  std::map<pid_t, PausedThread> threads_;
};

}  // namespace gyre
