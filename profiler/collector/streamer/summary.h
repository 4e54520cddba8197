#pragma once

#include <map>
#include <string>
#include <vector>

#include "profiler/collector/history/segment.h"

namespace gyre::collector {

// What a file holds, in brief. Durations are in nanoseconds.
struct Summary {
  uint64_t running_rows = 0;
  uint64_t waiting_rows = 0;
  int64_t cpu_time = 0;
  // The stacks that were really taken in user mode, and the time that they stand for.
  uint64_t user_stacks = 0;
  int64_t user_time = 0;
  size_t threads = 0;
  size_t processes = 0;
  LossCounts losses = {};
  absl::flat_hash_map<std::pair<std::string, std::string>, int64_t> self_time;  // by function and library
  std::map<std::string, int64_t> unnamed_time;                                  // by library

  // Adds CPU time to the function in which a stack ends.
  void add_self_time(const Segment& segment, uint32_t stack, int64_t duration);
};

// Its name in meta.gyre.losses.
const char* key_of(Loss::Cause cause);
// "1 thread not sampled", for each cause that has a count.
std::vector<std::string> describe_each(const LossCounts& losses);

inline bool is_pprof(const std::string& path) { return path.ends_with(".pb.gz") || path.ends_with(".pb"); }

// The lines that `gyre record` ends with.
std::string describe(const Summary& summary, const std::string& path, const std::string& clock,
                     const std::vector<std::string>& notes);

}  // namespace gyre::collector
