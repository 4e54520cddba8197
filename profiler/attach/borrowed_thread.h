#pragma once

#include <memory>

#include "platform/blocked_call.h"
#include "platform/signal_safe/signal_mask.h"
#include "platform/traced_thread.h"
#include "profiler/attach/script.h"
#include "profiler/attach/target.h"

namespace gyre::attach {

// What the program would notice if a BorrowedThread stopped it in a call.
StopEffect effect_of_borrowing(pid_t tid, const BlockedCall& call);

// A thread of the target, stopped for as long as this lives. Every change to it is made in one step, after
// which it finds its own way back: the program comes to no harm if this process dies at any point.
class BorrowedThread {
 public:
  // Raises `longest_pause` to the time for which it keeps the thread from its work.
  BorrowedThread(const Target& target, pid_t tid, int64_t& longest_pause);
  BorrowedThread(const BorrowedThread&) = delete;
  BorrowedThread& operator=(const BorrowedThread&) = delete;
  ~BorrowedThread();

  // False if the thread has ended, does not stop, or belongs to another program by now.
  bool is_stopped() const { return is_stopped_; }
  const TracedThread& thread() const { return *thread_; }

  // Has the thread make the calls, and brings back their results. False if that has not happened, and
  // another moment may be better.
  bool run(Script& script);

 private:
  template <size_t Words>
  bool take(const cpu::Detour<Words>& detour);
  bool await_script(uint64_t header);
  void finish_transfer();

  const Target& target_;
  int64_t& longest_pause_;
  const ScopedSignalBlock own_signals_;  // Ctrl-Z must not leave the thread stopped
  std::unique_ptr<TracedThread> thread_;
  bool is_stopped_ = false;
  int64_t stopped_at_ = 0;
};

}  // namespace gyre::attach
