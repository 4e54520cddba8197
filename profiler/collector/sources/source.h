#pragma once

#include "profiler/buffer/channel.h"
#include "profiler/collector/history/memory_budget.h"
#include "profiler/collector/sources/absences/cpu_quotas.h"
#include "profiler/collector/sources/poll_pace.h"
#include "profiler/collector/sources/stack_decoder.h"

namespace gyre::collector {

class WaitSubjects;

// What the sources of all the processes share.
struct SourceContext {
  bool is_recording() const { return state == buffer::RecordingState::kRecording; }

  // Counts a thread once in each recording.
  void count_as_unsampled(LiveThread& thread, int64_t time) {
    if (thread.counted_as_unsampled == state_since) return;
    thread.counted_as_unsampled = state_since;
    history.add_loss(Loss::kThreadsNotSampled, 1, time);
  }

  const Settings& settings;
  Notes& notes;
  History history{settings.history_bytes, settings.history_duration, clock::now()};
  MemoryBudget memory{settings, history, notes};
  ModuleCache modules{notes};
  StackDecoder stacks = {};
  PollPace pace = {};
  CpuQuotas quotas = {};
  std::function<std::vector<LiveProcess*>()> processes = {};  // all that are being recorded
  WaitSubjects* wait_subjects = nullptr;
  buffer::RecordingState state = buffer::RecordingState::kStopped;
  int64_t state_since = 0;
  bool may_sample_outside = false;
};

// One way in which the collector learns of one process: its channel, its allocation record, or /proc. A
// source keeps its own state, and appends to the history. What other sources need to know it puts in the
// LiveProcess. All calls come from the collector's main thread.
class Source {
 public:
  Source(SourceContext& context, std::shared_ptr<LiveProcess> process)
      : context_(context), history_(context.history), process_(*process), keeps_alive_(std::move(process)) {}
  virtual ~Source() = default;

  LiveProcess& process() const { return process_; }

  // Takes in what the process has handed over, whether or not it is being recorded.
  virtual void drain() {}
  // Looks at the process from outside, some tens of times a second while it is being recorded.
  virtual void poll(int64_t /*now*/) {}
  // Takes the place of most polls of a process that hardly runs, and so hardly changes: see Activity.
  virtual void poll_quiet(int64_t /*now*/) {}
  // Puts all that it has held back into the history, whose current segment is about to be sealed.
  virtual void flush(int64_t /*now*/) {}
  // Adds what is no part of the history to a snapshot, as the spans that are still open.
  virtual void add_to(Snapshot::Process& /*snapshot*/) {}

  // The recording has started, stopped or ended.
  virtual void follow_state() {}
  // After this the thread may be destroyed.
  virtual void end_thread(LiveThread& /*thread*/) {}
  // After the last drain, and before the end of its last threads.
  virtual void end_process() {}

 protected:
  template <class State>
  using PerThread = absl::node_hash_map<const LiveThread*, State>;

  SourceContext& context_;
  History& history_;
  LiveProcess& process_;

 private:
  std::shared_ptr<LiveProcess> keeps_alive_;
};

}  // namespace gyre::collector
