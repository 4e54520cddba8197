#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>
#include <string>
#include <vector>

#include "profiler/collector/resolver/lock_tally.h"
#include "profiler/model/gaps.h"
#include "profiler/model/losses.h"
#include "profiler/model/own_code.h"
#include "profiler/runtimes/unread.h"

namespace gyre::collector {

// A function of the user's, or a stand-in for one, and the time that is charged to it.
struct ChargedTime {
  int64_t time;
  std::string function;
  std::string place;
  std::string kind = {};  // of a wait
};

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
  bool has_own_code = false;
  std::vector<ChargedTime> hottest, longest_waits;  // the first few of the report's tables
  std::map<std::string, int64_t> unnamed_time;      // by library
  std::map<const runtimes::UnreadRuntime*, int64_t> unread_time;
  std::vector<std::string> lock_lines;
};

// Adds up a Summary from the parts of a model::Stream.
class SummaryTally {
 public:
  explicit SummaryTally(const model::Profile& profile) : own_(profile) {}

  void add_process(const model::Profile& profile);
  void begin_thread() { rowless_time_ = 0; }
  void add_part(const model::Profile& profile, const model::Thread& part, bool stacks_end);
  Summary summary(const model::Profile& profile) const;

 private:
  // A function, a line of it, and whether it is a stand-in.
  using Line = std::tuple<uint32_t, uint32_t, bool>;

  Line line_of(const model::Profile& profile, uint32_t stack);
  std::vector<ChargedTime> hottest(const model::Profile& profile) const;
  std::vector<ChargedTime> longest_waits(const model::Profile& profile) const;

  Summary counts_;
  LockTally locks_;
  model::OwnCode own_;
  absl::flat_hash_map<Line, int64_t> cpu_time_;
  int64_t rowless_time_ = 0;
  absl::flat_hash_map<std::pair<Line, std::string_view>, int64_t> wait_time_;  // with the kind of wait
  std::vector<int64_t> unnamed_time_;  // by function: the CPU time that symbols would explain
};

// The lines that `gyre record` ends with.
std::string describe(const Summary& summary, const std::string& path, const std::string& clock,
                     const std::vector<std::string>& notes);

}  // namespace gyre::collector
