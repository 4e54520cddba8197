#pragma once

#include <atomic>

#include "platform/signal_safe/clock.h"
#include "platform/signal_safe/restarted_sleep.h"
#include "platform/signal_safe/signal_mask.h"

namespace gyre::agent {

// A lock around a few system calls that change the whole process. Signals are blocked while it is held, so a
// handler never waits for its own thread. The lock word holds the pid of the holder, so the child of a fork
// finds the lock free.
class ScopedBriefLock {
 public:
  explicit ScopedBriefLock(std::atomic<pid_t>& holder) : holder_(holder) {
    const pid_t self = sys::process_id();
    while (holder_.exchange(self) == self) nap_in_handler(50 * clock::kMicrosecond);
  }
  ScopedBriefLock(const ScopedBriefLock&) = delete;
  ScopedBriefLock& operator=(const ScopedBriefLock&) = delete;
  ~ScopedBriefLock() { holder_ = 0; }

 private:
  ScopedSignalBlock block_;
  std::atomic<pid_t>& holder_;
};

}  // namespace gyre::agent
