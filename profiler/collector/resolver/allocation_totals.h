#pragma once

#include <map>
#include <mutex>

#include "platform/io/event_loop.h"
#include "profiler/collector/history/allocations.h"
#include "profiler/collector/resolver/stack_resolver.h"

namespace gyre::pprof {
class Encoder;
}

namespace gyre::collector {

// What each stack has allocated since the collector started, for scrapers that subtract one answer from the
// next. It is apart from the history and only ever added to, so no trimming, rotation or end of a process
// makes a total fall. Totals are by the process's name, since pids and threads come and go.
class AllocationTotals {
 public:
  explicit AllocationTotals(size_t history_limit) : most_stacks_(most_named_stacks(history_limit)) {}

  // Takes in `process.allocations->growth`, whose stacks are named on another thread. It returns at once.
  void add(const ProcessInfo& process);
  // Adds heap samples with only the two "alloc" values. From any thread.
  void write(pprof::Encoder& encoder);

 private:
  void add_pending();

  const size_t most_stacks_;
  std::mutex pending_mutex_;
  std::deque<ProcessInfo> pending_;

  std::mutex mutex_;
  model::Profile profile_;
  StackResolver resolver_{profile_};
  std::map<std::string, absl::flat_hash_map<uint32_t, Blocks>> totals_;  // by process name and stack
  Worker worker_;
};

}  // namespace gyre::collector
