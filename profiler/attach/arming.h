#pragma once

#include <vector>

#include "profiler/attach/borrower.h"
#include "profiler/attach/safe_moment.h"
#include "profiler/attach/thread_survey.h"
#include "profiler/buffer/arrival.h"

namespace gyre::attach {

// Starts the clocks of the other threads, once one has joined. Each is stopped for a moment to set itself up,
// but only when that costs it nothing. One that is left out shows in the profile as not sampled, if it runs.
class Arming {
 public:
  // `helper` is the thread that has joined.
  Arming(Borrower& borrower, const SafeMoment& safe_moment, uint64_t settle_function, pid_t helper)
      : borrower_(borrower), safe_moment_(safe_moment), settle_function_(settle_function), threads_{helper} {}

  void add(const SurveyedThread& thread, buffer::ArrivingThread::Status status);

  // Arms all that can be armed now. A process of its own stays behind for the rest, while `owner` lives.
  void run(pid_t owner);

 private:
  bool is_done() const;
  bool visit_waiting();
  bool visit(const SurveyedThread& thread);
  bool settle(BorrowedThread& borrowed);
  bool borrow_any(StopCost tolerated, const std::function<bool(BorrowedThread&)>& use);
  bool tidy_up();
  void stay_behind(pid_t owner);

  Borrower& borrower_;
  const SafeMoment& safe_moment_;
  uint64_t settle_function_;
  std::vector<pid_t> threads_;  // the last to have helped is first
  std::vector<SurveyedThread> to_visit_;
  std::vector<buffer::ArrivingThread> to_adopt_;
};

}  // namespace gyre::attach
