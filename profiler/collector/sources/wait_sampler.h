#pragma once

#include "platform/process/blocked_call.h"
#include "profiler/buffer/stack_encoder.h"
#include "profiler/collector/notes.h"
#include "profiler/collector/sources/record_decoder.h"

namespace gyre::collector {

// Samples blocked threads from outside, so that they are never woken.
//
// A wait's stack is read once. While the scheduler's counts show that the thread has not run, the wait
// just grows. When they change, they tell exactly how long the thread was off the CPU since the last poll,
// and that time is shared between the wait that ended and the one that is seen next.
class WaitSampler {
 public:
  WaitSampler(History& history, RecordDecoder& decoder, Notes& notes)
      : history_(history), decoder_(decoder), notes_(notes) {}

  // A thread that has been blocked for long is looked at seldom, unless `thorough`.
  // Returns whether a thread has gone from one long wait to another, whose border only polls can find.
  bool poll(LiveProcess& process, int64_t since, int64_t now, bool thorough);

  // Puts the thread's wait into the history, up to `time`.
  void flush(LiveProcess& process, LiveThread& thread, int64_t time);

 private:
  bool poll_thread(LiveProcess& process, LiveThread& thread, int64_t since, int64_t now);
  std::optional<BlockedCall> find_wait(LiveProcess& process, LiveThread& thread,
                                       const SchedulerCounts& counts);
  const buffer::LabelStack* read_labels(const LiveThread& thread);
  void check_permission(LiveProcess& process, pid_t tid, int error);
  void check_scheduler_counts(const LiveProcess& process, LiveThread& thread, int64_t now);
  void count_as_unsampled(LiveThread& thread, int64_t now);

  History& history_;
  RecordDecoder& decoder_;
  Notes& notes_;
  std::vector<StackFrame> frames_;
  std::vector<buffer::ProfileEntry> entries_ =
      std::vector<buffer::ProfileEntry>(buffer::StackEncoder::kMaxEntries);
  std::span<const buffer::ProfileEntry> stack_;  // in entries_, of the wait found last
  std::unique_ptr<buffer::LabelStack> labels_ = std::make_unique<buffer::LabelStack>();
};

// Empty if the thread is gone.
std::optional<SchedulerCounts> read_scheduler_counts(pid_t pid, LiveThread& thread);

}  // namespace gyre::collector
