#pragma once

#include <vector>

#include "profiler/attach/target.h"

namespace gyre::attach {

// What /proc tells of a thread, without waking it.
struct SurveyedThread {
  // What it costs to stop it, from the least up.
  enum Cost { kAsleep, kRunning, kLateTimeout, kCutShort };

  pid_t tid = 0;
  pid_t own_id = 0;
  Cost cost = kAsleep;
  // Its first clock signal might be blocked, or might not fit on the stack that it is on.
  bool needs_visit = false;
};

SurveyedThread::Cost cost_of_stopping(pid_t pid, pid_t tid);

// In order of `own_id`.
std::vector<SurveyedThread> survey_threads(const Target& target);

}  // namespace gyre::attach
