#pragma once

#include <vector>

#include "profiler/attach/inspect/safe_moment.h"
#include "profiler/attach/inspect/thread_survey.h"
#include "profiler/attach/remote_call/thread_stopper.h"
#include "profiler/buffer/arrival.h"

namespace gyre::attach {

// The last step of an attach: starts sampling in the threads other than the one that loaded libgyre.so.
//
// Each thread is stopped briefly to install its own signal stack and clock, but only when the stop costs the
// program nothing. A thread that is blocked in a transfer, which a stop would cut short, is set up by proxy:
// another thread starts its clock, and it gets no signal stack. A thread that is never set up shows in the
// profile as not sampled, if it runs.
class ThreadSetup {
 public:
  // `helper` is the thread that loaded the library, and `setup_function` is an address in the target.
  ThreadSetup(ThreadStopper& stopper, const SafeMoment& safe_moment, uint64_t setup_function, pid_t helper)
      : stopper_(stopper), safe_moment_(safe_moment), setup_function_(setup_function), threads_{helper} {}

  void add(const SurveyedThread& thread, buffer::ArrivingThread::Status status);

  // Sets up all threads that can be stopped now. A background process waits for the others, for as long as
  // the process `owner` lives.
  void run(pid_t owner);

 private:
  bool is_done() const;
  bool set_up_waiting();
  bool set_up(const SurveyedThread& thread);
  bool call_setup(StoppedThread& stopped);
  bool with_any_stopped(StopCost tolerated, const std::function<bool(StoppedThread&)>& use);
  bool finish();
  void continue_in_background(pid_t owner);

  ThreadStopper& stopper_;
  const SafeMoment& safe_moment_;
  uint64_t setup_function_;
  std::vector<pid_t> threads_;                    // the thread that last ran a proxy call comes first
  std::vector<SurveyedThread> to_stop_;           // each must be stopped to set itself up
  std::vector<buffer::ArrivingThread> by_proxy_;  // another thread is to start their clocks
};

}  // namespace gyre::attach
