#pragma once

#include "platform/cpu/trace/traced_registers.h"
#include "platform/process/proc.h"
#include "platform/unique_fd.h"
#include "profiler/stopper/protocol.h"

namespace gyre::stopper {

// Decides from /proc when a thread is to be stopped, and how much CPU time each stop stands for.
//
// The kernel shows a thread as running from the moment that it is woken. But one that has not yet had a CPU
// is still in its old system call, whose timeout a stop would restart, and its stack says nothing of where
// its CPU time went. So the scheduler's counts are followed from one look to the next.
class WatchedThread {
 public:
  explicit WatchedThread(const Order& order);

  // Looks at the thread without waking it.
  bool is_at_work();

  // False if a stop could harm the program that it now runs.
  bool can_be_stopped();

  // Call while it is stopped. Returns the CPU time that a sample here stands for, or 0 if it is to be left
  // out.
  int64_t note_stop(const TracedRegisters& registers);
  // Call if the sample has been kept. Otherwise its time goes to the next.
  void note_sample() { sampled_ = counts_.running; }

  Order order;
  int64_t next_try = 0;  // after a refusal

 private:
  proc::SchedulerCounts read_counts() const;

  UniqueFd schedstat_;  // it also keeps a later thread with the same id from being taken for this one
  proc::SchedulerCounts counts_;
  int64_t sampled_;
  ino_t fit_program_ = 0;  // the executable that has been found fit for stops
  uint64_t sleeps_ = 0;
  uint64_t preemptions_ = 0;
  // Between the last two looks.
  bool has_slept_ = false;
  bool was_preempted_ = false;
};

}  // namespace gyre::stopper
