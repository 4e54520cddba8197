#pragma once

#include <vector>

#include "profiler/attach/stop_cost.h"
#include "profiler/attach/target.h"
#include "profiler/buffer/arrival.h"

namespace gyre::attach {

// What /proc tells of a thread, without waking it.
struct SurveyedThread {
  pid_t tid = 0;
  pid_t own_id = 0;
  StopCost cost = StopCost::kAsleep;
  // A clock signal would not be blocked, and would fit on the stack that it is on just now.
  bool looks_ready = false;

  // It may move to a smaller stack, so it is to set up a signal stack unless a stop would do harm.
  buffer::ArrivingThread::Status status() const {
    return looks_ready && cost == StopCost::kCutShort ? buffer::ArrivingThread::kToAdopt
                                                      : buffer::ArrivingThread::kToVisit;
  }
};

// In order of `own_id`.
std::vector<SurveyedThread> survey_threads(const Target& target, StopCosts& costs);

}  // namespace gyre::attach
