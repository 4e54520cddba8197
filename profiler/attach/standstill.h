#pragma once

#include <list>
#include <set>
#include <vector>

#include "platform/thread_reaper.h"
#include "profiler/attach/borrower.h"
#include "profiler/attach/thread_survey.h"

namespace gyre::attach {

// Keeps the other threads of a program that is starting up still, while one of them loads the library.
//
// That is when programs enter their sandboxes. Until the wrappers are in force, nothing tells of a new
// seccomp filter, and it would kill the process for the next call of the loader's or the library's.
class Standstill {
 public:
  // Whether the process is young enough.
  static bool is_called_for(pid_t pid);

  // Make it while `loader` is borrowed.
  Standstill(Borrower& borrower, pid_t loader);
  Standstill(const Standstill&) = delete;
  Standstill& operator=(const Standstill&) = delete;
  ~Standstill();

  // Ask Borrower::has_met_new_sandbox next. If this fails halfway, the destructor mends those that it
  // stopped.
  void begin(std::vector<SurveyedThread> threads);

  // One of the threads may hold a lock that the loading waits for, asleep or spinning.
  void end_if_in_the_way();

 private:
  struct Stopping {
    std::unique_ptr<TracedThread> thread;
    int64_t cpu_time;  // when it was asked to
  };

  size_t count() const { return stopping_.size() + held_.size(); }
  bool is_overdue() const;
  void hold(const std::vector<pid_t>& tids);
  void take_stopped();
  std::vector<pid_t> newcomers();
  bool may_be_past_wrapper(const TracedRegisters& registers) const;
  void let_go();

  Borrower& borrower_;
  const pid_t loader_;
  const int64_t start_;
  const int64_t loaders_cpu_time_;
  const bool may_spin_;  // glibc's locks do not
  const ThreadReaper reaper_;
  std::vector<Range> ways_into_sandbox_;
  Range thread_local_lookup_;
  std::set<pid_t> known_;
  std::list<Stopping> stopping_;
  std::list<BorrowedThread> held_;
  bool is_over_ = false;
};

}  // namespace gyre::attach
