#pragma once

#include <functional>
#include <optional>
#include <set>

#include "profiler/attach/inspect/stop_cost.h"
#include "profiler/attach/remote_call/pause.h"
#include "profiler/attach/remote_call/stopped_thread.h"

namespace gyre::attach {

// Stops the target's threads, one at a time. It keeps the state that lasts from one stop to the next: the
// script area, the stop costs, the longest pause, and which threads have entered a new seccomp sandbox.
class ThreadStopper {
 public:
  explicit ThreadStopper(const Target& target) : target_(target), costs_(target.pid()) {}

  // Stops the thread, calls `use`, resumes the thread, and returns what `use` did. Returns false without
  // calling it if the thread does not stop, is entering a new sandbox, or the machine is overloaded.
  bool while_stopped(pid_t tid, const std::function<bool(StoppedThread&)>& use);

  // Sets the numbers of seccomp filters that the threads had when their filters were checked. A thread with
  // any other number has entered a sandbox since then. It is not used, as a script might get it killed.
  void expect_filter_counts(std::optional<std::set<uint64_t>> counts) {
    filter_counts_ = std::move(counts);
    newly_sandboxed_.clear();
  }
  void look_for_new_sandbox(pid_t tid);
  bool is_in_new_sandbox(pid_t tid) const { return newly_sandboxed_.contains(tid); }
  bool has_met_new_sandbox() const { return !newly_sandboxed_.empty(); }

  // Tells StopCosts about gyre's own stop of a thread. Call it just before the thread is resumed.
  void note_stop(const StoppedThread& stopped);

  // Takes over another thread that has been asked to stop and has not done so yet. Call it within `use`. The
  // thread is detached after the one that `use` was given.
  void detach_later(std::unique_ptr<TracedThread> thread) { late_threads_.push_back(std::move(thread)); }

  const Target& target() const { return target_; }
  StopCosts& costs() { return costs_; }
  cpu::StubArea& area() { return area_; }
  // Whether the script area is still mapped in the target. StoppedThread::unmap_area removes it.
  bool has_area() const { return area_.address != 0; }
  Pause longest_pause() const { return longest_pause_; }

 private:
  bool is_overloaded();
  void detach_late_threads();
  bool while_stopped_here(pid_t tid, const std::function<bool(StoppedThread&)>& use);
  bool use_outside_new_sandbox(StoppedThread& stopped, const std::function<bool(StoppedThread&)>& use);

  const Target& target_;
  StopCosts costs_;
  cpu::StubArea area_;
  std::vector<std::unique_ptr<TracedThread>> late_threads_;
  Pause longest_pause_;
  int64_t overload_start_ = 0;
  std::optional<std::set<uint64_t>> filter_counts_;
  std::set<pid_t> newly_sandboxed_;
};

}  // namespace gyre::attach
