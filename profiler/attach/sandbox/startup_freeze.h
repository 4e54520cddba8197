#pragma once

#include <list>
#include <set>
#include <vector>

#include "platform/trace/thread_reaper.h"
#include "profiler/attach/inspect/thread_survey.h"
#include "profiler/attach/remote_call/thread_stopper.h"

namespace gyre::attach {

// Keeps the other threads of a young process stopped while one thread loads libgyre.so.
//
// Programs install their seccomp filters as they start. Until gyre's wrappers are installed, nothing tells
// gyre of a new filter, which could kill the process at the next system call of dlopen or of the library.
class StartupFreeze {
 public:
  // Whether the process started so recently that it may still be about to install a seccomp filter.
  static bool is_needed(pid_t pid);

  // `loader` is the thread that will load the library. It must be stopped already.
  StartupFreeze(ThreadStopper& stopper, pid_t loader);
  ~StartupFreeze();

  // Stops the other threads. Check ThreadStopper::has_met_new_sandbox afterwards, since one of them may have
  // just installed a filter. If this throws halfway, the destructor resumes the threads that it has stopped.
  void begin(std::vector<SurveyedThread> threads);

  // Resumes the frozen threads if the loading thread sleeps or spins, as one of them may hold a lock that it
  // needs. Call it repeatedly while the script is slow.
  void end_if_blocking();

 private:
  struct Stopping {
    std::unique_ptr<TracedThread> thread;
    int64_t cpu_time;  // the thread's CPU time when it was asked to stop
  };

  size_t count() const { return stopping_.size() + held_.size(); }
  bool is_overdue() const;
  void hold(const std::vector<pid_t>& tids);
  void take_stopped();
  std::vector<pid_t> new_threads();
  bool may_be_past_wrapper(const TracedRegisters& registers) const;
  void resume_all();

  ThreadStopper& stopper_;
  const pid_t loader_;
  const int64_t start_;
  const int64_t loaders_cpu_time_;
  const bool may_spin_;  // an allocator other than glibc's may spin on a lock, and never sleep
  const std::jthread reaper_;
  std::vector<Range> ways_into_sandbox_;
  Range thread_local_lookup_;
  std::set<pid_t> known_;
  std::list<Stopping> stopping_;
  std::list<StoppedThread> held_;
  bool is_over_ = false;
};

}  // namespace gyre::attach
