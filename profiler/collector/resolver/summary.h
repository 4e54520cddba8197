#pragma once

#include <map>
#include <string>
#include <vector>

#include "profiler/collector/resolver/lock_tally.h"
#include "profiler/model/gaps.h"
#include "profiler/model/losses.h"

namespace gyre::collector {

// What a file holds, in brief. Durations are in nanoseconds.
struct Summary {
  uint64_t running_rows = 0;
  uint64_t waiting_rows = 0;
  int64_t cpu_time = 0;
  model::GapTimes gaps = {};  // the parts of that which have no stack
  // The stacks that were really taken in user mode, and the time that they stand for.
  uint64_t user_stacks = 0;
  int64_t user_time = 0;
  size_t threads = 0;
  size_t processes = 0;
  std::vector<std::string> notes;
  model::LossCounts losses = {};
  std::map<std::pair<std::string, std::string>, int64_t> self_time;  // by function and library
  std::map<std::string, int64_t> unnamed_time;                       // by library
  std::vector<std::string> lock_lines;
};

// Adds up a Summary from the parts of a model::Stream.
class SummaryTally {
 public:
  void add_process(const model::Profile& profile);
  void add_part(const model::Profile& profile, const model::Thread& part);
  Summary summary(const model::Profile& profile) const;

 private:
  Summary counts_;
  LockTally locks_;
  std::vector<int64_t> self_time_;     // by function
  std::vector<int64_t> unnamed_time_;  // the part of that which symbols would explain
};

// The lines that `gyre record` ends with.
std::string describe(const Summary& summary, const std::string& path, const std::string& clock,
                     const std::vector<std::string>& notes);

}  // namespace gyre::collector
