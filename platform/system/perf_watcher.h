#pragma once

#include <functional>

#include "platform/system/perf_records.h"
#include "platform/system/perf_ring.h"

namespace gyre {

// Watches other processes through perf events, with no privilege and nothing loaded into them.
//
// The threads and children that a thread creates inherit its events, so none of them is missed. The kernel
// allows that only for an event that is bound to one CPU. So each watched thread has an event on every CPU,
// and all the events of a CPU write to the same ring. Locked memory then grows with the CPUs, and not the
// threads.
class PerfWatcher {
 public:
  // Events, which end together with all that have inherited them when this is destroyed.
  class Watch {
   public:
    // Whether a sample is of these events.
    bool has(uint64_t event) const { return event >= first_id_ && event <= last_id_; }

   private:
    friend PerfWatcher;
    uint64_t first_id_ = UINT64_MAX;
    uint64_t last_id_ = 0;
    std::vector<UniqueFd> events_;
    std::vector<std::shared_ptr<PerfRing>> rings_;
  };

  struct Sampling {
    int64_t interval;
    uint32_t stack_bytes;
    bool follows_threads;
    // Before Linux 5.13, events that follow threads follow children too, and none ends at exec.
    bool follows_children;
    bool ends_at_exec;
  };
  // No record is larger than 64 KiB.
  static constexpr uint32_t kMostStackBytes = 63 << 10;

  PerfWatcher();

  // These add a thread to a watch. If they return false, errno says why.
  //
  // Gives Fork, Exit and Rename records, and FinalCpuTime for the threads that inherit the watch.
  bool track(Watch& watch, pid_t tid);
  // Gives Sample and NewCode records. Time in the kernel is sampled too if the system allows that.
  bool sample(Watch& watch, pid_t tid, const Sampling& sampling);
  static void set_enabled(const Watch& watch, bool is_enabled);

  // Calls `visit` with each record from before `until`, in order of time, and returns how full the fullest
  // ring was. `until` must have passed: all that has caused one of those records is then in a ring too.
  double drain(int64_t until, const std::function<void(int64_t time, const perf::Record&)>& visit);

  // Becomes readable for each record of `track`, and when a ring of samples is filling up.
  int descriptor() const { return wakeups_.get(); }
  void clear_wakeups() const;
  int cpu_count() const { return static_cast<int>(cpus_.size()); }

 private:
  struct CpuRing {
    int cpu;
    UniqueFd owner;
    std::unique_ptr<PerfRing> ring;
    uint64_t losses_foretold = 0;  // that `drain` has reported before the kernel
  };

  bool make_rings(std::vector<CpuRing>& rings, size_t bytes, size_t wakeup_bytes);
  static bool open_on_each_cpu(Watch& watch, const perf_event_attr& attributes, pid_t tid,
                               const std::vector<CpuRing>& rings);
  void count_cpu_time(Watch& watch, pid_t tid);
  void wake_for(const UniqueFd& event) const;

  const std::vector<int> cpus_;
  const int64_t clock_offset_;
  const UniqueFd wakeups_;
  std::vector<CpuRing> task_rings_;
  std::vector<CpuRing> sample_rings_;
  std::vector<std::weak_ptr<PerfRing>> counter_rings_;
  bool may_sample_kernel_ = true;
};

}  // namespace gyre
