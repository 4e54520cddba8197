#pragma once

#include "profiler/collector/resolver/allocation_events.h"
#include "profiler/collector/resolver/process_facts.h"
#include "profiler/collector/resolver/sample_plan.h"
#include "profiler/collector/resolver/stack_resolver.h"
#include "profiler/collector/resolver/summary.h"
#include "profiler/model/stream.h"

namespace gyre::collector {

// What a file says about how it was recorded.
struct RecordingFacts {
  std::string command;
  std::string clock;  // "perf" or "timer"
  int64_t interval = 0;
  int64_t requested_interval = 0;
  std::vector<std::string> notes;
  uint64_t id = 0;                         // the same in all the files of one collector
  int64_t start = 0;                       // of the collector
  int64_t wait_sample_budget = 1'000'000;  // see SamplePlan
};

// A snapshot as a typed profile. Beside the names, it takes about a sixth of the history's limit.
class SnapshotStream : public model::Stream {
 public:
  SnapshotStream(const Snapshot& snapshot, const RecordingFacts& facts);

  const model::Profile& profile() const override { return profile_; }
  bool next_process() override;
  void read(uint32_t thread, const Visit& visit) override;
  void read_again(List list, const std::function<void(const model::Thread&)>& visit) override;

  // Of the threads that have been read.
  Summary summary() const { return tally_.summary(profile_); }

 private:
  double since_start(int64_t time) const;
  std::optional<double> end_time(int64_t end) const;
  void add_process(const Snapshot::Process& process);
  bool is_empty(const Snapshot::Thread& thread) const;
  void add_thread(const Snapshot::Thread& thread);
  void add_counters(const Snapshot::Thread& main_thread);

  void walk(List list);
  void add_spans(const Snapshot::Thread& source);
  void add_markers_and_allocations(const Snapshot::Thread& source);
  void add_span(const PlacedSpan& placed);
  void add_gap(const CpuBalance::GapRows& gap, int64_t latest);
  void add_marker(const Segment& segment, const StoredMarker& marker);
  void add_allocation(const Lifetime& lifetime, int64_t time, bool is_free);
  void add_hold(const Segment& segment, const StoredHold& hold);
  // `other_code` is for a stack of another process.
  StackResolver::Stack resolve(const Segment& segment, uint32_t node, int64_t time,
                               GeneratedCode* other_code = nullptr);
  StackResolver::Stack resolve(const PlacedSpan& placed);
  void make_room();
  void clear_part();

  const Snapshot& snapshot_;
  const SamplePlan plan_;
  const CpuBalance balance_;
  const size_t allocation_budget_;
  const size_t most_stacks_;
  const size_t most_events_;
  model::Profile profile_;
  StackResolver resolver_{profile_};
  SummaryTally tally_{profile_};

  std::vector<const Snapshot::Process*> processes_left_;  // the next one last
  absl::flat_hash_map<pid_t, int> tid_uses_;
  ProcessFacts process_facts_{snapshot_.window};

  // Of the current process.
  const ProcessInfo* process_ = nullptr;
  std::vector<const Snapshot::Thread*> sources_;  // of the profile's threads
  absl::flat_hash_map<pid_t, uint32_t> thread_of_tid_;
  AllocationEvents allocations_;

  // Of the current thread.
  uint32_t thread_ = 0;
  model::Thread* part_ = nullptr;
  Visit visit_;
  bool is_one_part_ = true;
  bool is_first_walk_ = true;
  // The stack of each event, for later walks. Generated code may have been named since, so resolving the
  // stacks again could number them differently.
  std::deque<uint32_t> stack_numbers_;
  std::array<size_t, kLists> first_stack_numbers_ = {};
  size_t next_stack_number_ = 0;
  uint32_t stacks_forgotten_ = 0;
};

}  // namespace gyre::collector
