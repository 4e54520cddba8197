#pragma once

#include <map>

#include "platform/io/event_loop.h"
#include "profiler/collector/memory_budget.h"
#include "profiler/collector/poll_pace.h"
#include "profiler/collector/resolver/allocation_totals.h"
#include "profiler/collector/resolver/snapshot_stream.h"
#include "profiler/collector/sources/allocation_reader.h"
#include "profiler/collector/sources/counters.h"
#include "profiler/collector/sources/expected_programs.h"
#include "profiler/collector/sources/wait_sampler.h"

namespace gyre::collector {

// Something that a process has asked for.
struct Request {
  std::shared_ptr<LiveProcess> process;
  buffer::EventKind kind;
  int64_t time;
  uint64_t value;
  std::string text;
};

// Keeps the history up to date with all the processes of a recording.
class Recorder {
 public:
  Recorder(const Settings& settings, Notes& notes);

  // A process's earlier program ends here. False, with the loss counted, if the descriptors are not a channel
  // or there is no room for it.
  bool add_process(pid_t pid, const buffer::Hello& hello, std::vector<UniqueFd> descriptors);
  void end_process(pid_t pid);
  const std::map<pid_t, std::shared_ptr<LiveProcess>>& processes() const { return processes_; }

  // Tells every process, and takes the perf clocks away unless it is kRecording.
  void set_state(buffer::RecordingState state, int64_t time);
  bool is_recording() const { return state_ == buffer::RecordingState::kRecording; }

  // Drains every ring, and looks at waits and counters. All that a process wrote before a request is
  // in the history by the time that the request is returned.
  std::vector<Request> poll();
  // Tells every process that the collector is alive, and whether its work advances.
  void show_life(bool has_advanced);
  // How long the next poll can wait.
  int64_t poll_period() const { return pace_.period(is_recording()); }

  // Ends the current segment, with all waits up to now in it. Returns the time.
  int64_t seal();
  // Of what has been sealed.
  Snapshot snapshot(const Window& window, bool with_allocations = true);
  // Tells that the window of the next file begins.
  void begin_window(int64_t time);
  RecordingFacts facts() const;

  RecordDecoder& decoder() { return decoder_; }
  LibraryInbox& library_inbox() { return module_cache_.inbox; }
  AllocationTotals& allocation_totals() { return allocation_totals_; }
  History& history() { return history_; }
  PerfClocks& perf_clocks() { return perf_clocks_; }
  MemoryBudget& memory() { return memory_; }
  ExpectedPrograms& expected_programs() { return expected_programs_; }
  int64_t naming_time() { return namer_.cpu_time(); }

 private:
  void take_in(pid_t pid, const buffer::Hello& hello, std::vector<UniqueFd> descriptors);
  // Returns false, having shed load, if `work` runs out of memory.
  template <class Work>
  bool within_memory(Work work);
  std::shared_ptr<const Allocations> capture_allocations(AllocationReader& reader, int64_t to);
  void drain(const std::shared_ptr<LiveProcess>& process);
  void apply(const std::shared_ptr<LiveProcess>& process, const buffer::Event& event, int64_t now);
  void count_losses(LiveProcess& process, int64_t now);
  void watch(LiveProcess& process, int64_t now);
  void start_perf_clocks(LiveProcess& process);
  void retire_ended_threads(LiveProcess& process);
  void retire(const std::shared_ptr<LiveProcess>& process, int64_t time);
  void name_new_addresses(int64_t now);

  const Settings& settings_;
  Notes& notes_;
  History history_;
  MemoryBudget memory_{settings_, history_, notes_};
  ExpectedPrograms expected_programs_;
  RecordDecoder decoder_{history_};
  WaitSampler waits_{history_, decoder_, notes_};
  Counters counters_{settings_, decoder_, notes_};
  PerfClocks perf_clocks_;
  ModuleCache module_cache_{notes_};
  AllocationPool allocation_pool_{settings_, [this] {
                                    for (const auto& [pid, process] : processes_) drain(process);
                                  }};
  AllocationTotals allocation_totals_{settings_.history_bytes};
  std::map<pid_t, std::shared_ptr<LiveProcess>> processes_;
  std::vector<Request> requests_;

  const uint64_t id_;
  const int64_t start_;
  buffer::RecordingState state_ = buffer::RecordingState::kStopped;
  int64_t recording_since_ = 0;
  bool uses_perf_;
  bool can_read_proc_;
  PollPace pace_;
  uint64_t first_serial_ = 0;  // of the oldest process that is left
  int64_t next_naming_ = 0;
  Worker namer_;
};

}  // namespace gyre::collector
