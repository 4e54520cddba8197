#pragma once

#include <map>

#include "platform/io/event_loop.h"
#include "profiler/buffer/invitation.h"
#include "profiler/collector/accounts/account_book.h"
#include "profiler/collector/resolver/allocation_totals.h"
#include "profiler/collector/resolver/snapshot_stream.h"
#include "profiler/collector/sources/activity.h"
#include "profiler/collector/sources/allocation_reader.h"
#include "profiler/collector/sources/counters.h"
#include "profiler/collector/sources/perf_source.h"
#include "profiler/collector/sources/stop_source.h"

namespace gyre::collector {

class LockHolders;

// The processes that are being recorded, each with its sources. It keeps the history up to date with them.
class ProcessSet {
 public:
  struct Member {
    // Null if the process has no source of that type.
    template <class Type>
    Type* find() const {
      for (const auto& source : sources) {
        if (auto* found = dynamic_cast<Type*>(source.get())) return found;
      }
      return nullptr;
    }

    std::shared_ptr<LiveProcess> process;
    std::vector<std::shared_ptr<Source>> sources;
    Activity activity = {};
  };

  ProcessSet(const Settings& settings, Notes& notes);
  ~ProcessSet();

  // A program with no channel. It is not recorded until it is added, which ends its process's earlier
  // program.
  Member make_member(pid_t pid, int64_t start);
  void add_member(Member member);
  // Gives the channel to the process's program, or to a new one if that has a channel already. False if the
  // descriptors are not a channel, or there is no room for it.
  bool add_process(pid_t pid, const buffer::Hello& hello, std::vector<UniqueFd> descriptors);
  void end_process(pid_t pid);
  const std::map<pid_t, Member>& all() const { return members_; }

  void set_state(buffer::RecordingState state, int64_t time);
  bool is_recording() const { return context_.is_recording(); }

  // Drains and polls every source. All that a process wrote before a request is in the history by the time
  // that the request is returned.
  std::vector<Request> poll();
  // Tells every process that the collector is alive, and whether its work advances.
  void show_life(bool has_advanced);
  // How long the next poll can wait.
  int64_t next_poll_period() { return context_.pace.next_period(is_recording()); }

  // Ends the current segment, with all waits up to now in it. Returns the time.
  int64_t seal();
  // Of what has been sealed.
  Snapshot snapshot(const Window& window, bool with_allocations = true);
  // Tells that the window of the next file begins.
  void begin_window(int64_t time);
  RecordingFacts facts() const;

  bool can_sample_outside() const { return can_read_proc_ && context_.settings.mode != Mode::kInside; }

  SourceContext& context() { return context_; }
  PerfPool& perf() { return perf_; }
  History& history() { return context_.history; }
  MemoryBudget& memory() { return context_.memory; }
  LibraryInbox& library_inbox() { return context_.modules.inbox; }
  AllocationTotals& allocation_totals() { return allocation_totals_; }
  AccountBook& accounts() { return accounts_; }
  PerfClocks& perf_clocks() { return channels_.perf_clocks; }
  ExpectedPrograms& expected_programs() { return channels_.expected_programs; }
  int64_t naming_time() { return namer_.cpu_time(); }

 private:
  // Returns false, having shed load, if `work` runs out of memory.
  template <class Work>
  bool within_memory(Work work);
  void take_in(pid_t pid, const buffer::Hello& hello, std::vector<UniqueFd> descriptors);
  void retire(const Member& member, int64_t time);
  void name_new_addresses(int64_t now);

  SourceContext context_;
  ChannelPool channels_;
  PerfPool perf_{channels_.perf_clocks};
  StopperLink stopper_{context_};
  AllocationPool allocations_;
  AllocationTotals allocation_totals_{context_.settings.history_bytes};
  EnergyMeter energy_{context_};
  const std::unique_ptr<WaitSubjects> wait_subjects_;
  const std::unique_ptr<LockHolders> lock_holders_;
  std::map<pid_t, Member> members_;

  const uint64_t id_;
  const int64_t start_;
  const bool can_read_proc_;
  AccountBook accounts_{context_, can_read_proc_};
  int64_t next_naming_ = 0;
  Worker namer_;
};

}  // namespace gyre::collector
