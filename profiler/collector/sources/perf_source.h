#pragma once

#include <absl/container/flat_hash_map.h>

#include "platform/system/perf_clock.h"
#include "platform/system/perf_watcher.h"
#include "profiler/collector/sources/late_script_frames.h"

namespace gyre::collector {

// What the perf sources of one recording have in common.
class PerfPool {
 public:
  using Watch = std::shared_ptr<PerfWatcher::Watch>;

  explicit PerfPool(PerfClocks& clocks) : clocks_(clocks) {}

  bool is_refused() { return clocks_.refusal().has_value(); }
  // An empty watch that `set_sampling` applies to.
  Watch new_clocks();
  void set_sampling(bool is_on);

  PerfWatcher watcher;
  int64_t interval = 0;

 private:
  PerfClocks& clocks_;
  std::vector<std::weak_ptr<PerfWatcher::Watch>> all_clocks_;
};

// Samples the threads that have `is_sampled_outside`. A perf clock copies their registers and the top of
// their stacks, and this walks the copy.
//
// A process that is sampled as a whole has clocks that its new threads and children inherit, and that also
// tell of the code that it maps. Otherwise each thread has clocks of its own.
class PerfSource : public Source {
 public:
  PerfSource(SourceContext& context, std::shared_ptr<LiveProcess> process, PerfPool& pool)
      : Source(context, std::move(process)), pool_(pool) {}

  void poll(int64_t now) override;
  void follow_state() override;
  void end_thread(LiveThread& thread) override { threads_.erase(&thread); }

  // For a process that is about to run a program, which is then sampled from its first instruction.
  void open_before_exec();
  // Call when the process is new, to go on with the clocks that it has from its parent or its last program.
  void follow_fork(const PerfSource& parent, int64_t time);
  void follow_exec(const PerfSource& earlier, int64_t time);
  // Whether it has clocks that are inherited.
  bool samples_whole() const { return whole_ != nullptr && process_.is_sampled_outside; }

  void add(int64_t time, const perf::Sample& sample);
  void add(const perf::NewCode& code);
  // Call when records of new code may have been missed.
  void read_code();

 private:
  struct ThreadState {
    PerfPool::Watch clocks;
    int64_t clocks_since = 0;
    bool was_tried = false;
    std::optional<proc::SchedulerCounts> counts;           // when it was last seen to be idle
    absl::flat_hash_map<int, uint64_t> newest_event = {};  // for each CPU
    LateReading late_reading = {};
  };

  bool open(PerfWatcher::Watch& watch, pid_t tid, bool is_inherited);
  void open_whole(int64_t now);
  void open_threads(int64_t now);
  void share_whole(const PerfSource& other);
  bool is_duplicate(const LiveThread& thread, int64_t time, const perf::Sample& sample);
  void note_refusal(int error);

  PerfPool& pool_;
  PerfPool::Watch whole_;
  int64_t whole_since_ = 0;
  bool whole_was_tried_ = false;
  // The next program is likely to load the library, unless everything is sampled from outside.
  bool outlasts_exec_ = context_.settings.mode == Mode::kOutside;
  PerThread<ThreadState> threads_;
  int64_t next_thread_look_ = 0;

  uint32_t stack_bytes_ = 16 << 10;
  uint64_t samples_ = 0;
  uint64_t stacks_cut_ = 0;
  WalkedStack stack_;
};

}  // namespace gyre::collector
