#pragma once

#include <functional>
#include <optional>
#include <set>

#include "profiler/attach/borrowed_thread.h"
#include "profiler/attach/pause.h"
#include "profiler/attach/stop_cost.h"

namespace gyre::attach {

// Borrows the threads of one program, one at a time, and keeps what lasts from one to the next.
class Borrower {
 public:
  explicit Borrower(const Target& target) : target_(target), costs_(target.pid()) {}

  // Stops the thread for the length of `use`, and returns its result. False if the thread does not stop,
  // or this is no time for it.
  bool borrow(pid_t tid, const std::function<bool(BorrowedThread&)>& use);

  // No thread is borrowed whose number of seccomp filters is not among these, once they are set: it has
  // entered a sandbox since they were checked, and a script might get it killed.
  void expect_filter_counts(std::optional<std::set<uint64_t>> counts) {
    filter_counts_ = std::move(counts);
    newly_sandboxed_.clear();
  }
  void look_for_new_sandbox(pid_t tid);
  bool is_in_new_sandbox(pid_t tid) const { return newly_sandboxed_.contains(tid); }
  bool has_met_new_sandbox() const { return !newly_sandboxed_.empty(); }

  // Call just before a thread is let go.
  void note_stop(const BorrowedThread& borrowed);

  // Within `use`, for a further thread that has been interrupted and has yet to stop.
  void let_go_last(std::unique_ptr<TracedThread> thread) { stragglers_.push_back(std::move(thread)); }

  const Target& target() const { return target_; }
  StopCosts& costs() { return costs_; }
  cpu::StubArea& area() { return area_; }
  // Whether a script has left its area mapped: see BorrowedThread::unmap_area.
  bool has_area() const { return area_.address != 0; }
  Pause longest_pause() const { return longest_pause_; }

 private:
  bool is_rush();
  void let_stragglers_go();
  bool borrow_here(pid_t tid, const std::function<bool(BorrowedThread&)>& use);
  bool use_outside_new_sandbox(BorrowedThread& borrowed, const std::function<bool(BorrowedThread&)>& use);

  const Target& target_;
  StopCosts costs_;
  cpu::StubArea area_;
  std::vector<std::unique_ptr<TracedThread>> stragglers_;
  Pause longest_pause_;
  int64_t rush_start_ = 0;
  std::optional<std::set<uint64_t>> filter_counts_;
  std::set<pid_t> newly_sandboxed_;
};

}  // namespace gyre::attach
