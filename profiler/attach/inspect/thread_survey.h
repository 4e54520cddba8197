#pragma once

#include <vector>

#include "profiler/attach/inspect/stop_cost.h"
#include "profiler/attach/inspect/target.h"
#include "profiler/buffer/arrival.h"

namespace gyre::attach {

// What /proc tells of one of the target's threads, without waking it.
struct SurveyedThread {
  pid_t tid = 0;
  pid_t own_id = 0;  // its id inside the target's pid namespace
  StopCost cost = StopCost::kAsleep;
  // True if the thread does not block gyre's clock signal, and its current stack has room for the handler.
  bool looks_ready = false;

  // How the thread is to be set up. It should be stopped to install a signal stack, since it may later move
  // to a smaller stack. Only if a stop would cut its system call short does another thread start its clock.
  buffer::ArrivingThread::Status status() const {
    return looks_ready && cost == StopCost::kCutShort ? buffer::ArrivingThread::kByProxy
                                                      : buffer::ArrivingThread::kToStop;
  }
};

// Surveys all live threads of the target, and returns them sorted by `own_id`.
std::vector<SurveyedThread> survey_threads(const Target& target, StopCosts& costs);

}  // namespace gyre::attach
