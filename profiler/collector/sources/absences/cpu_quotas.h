#pragma once

#include <map>

#include "profiler/collector/history/history.h"

namespace gyre::collector {

// Records for how long the control groups of the recorded processes are held back by their CPU quotas. To its
// threads that is only a wait for a CPU, on a machine that may well be idle.
class CpuQuotas {
 public:
  void watch_groups_of(pid_t pid);
  // Reads the groups, unless that was done less than `age` ago.
  void read(History& history, int64_t now, int64_t age);

 private:
  std::map<std::string, int64_t> throttled_;  // by the groups' folders
  std::string last_membership_;
  int64_t last_watch_ = 0;
  int64_t last_read_ = 0;
};

}  // namespace gyre::collector
