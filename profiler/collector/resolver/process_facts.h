#pragma once

#include <absl/container/flat_hash_map.h>

#include "profiler/collector/resolver/cpu_balance.h"

namespace gyre::collector {

// "4100" for the first use of an id in a file, then "4100.1", and so on.
std::string unique_id(pid_t id, absl::flat_hash_map<pid_t, int>& uses);

// Tells the processes of one file apart. They must come in order of arrival.
class ProcessFacts {
 public:
  explicit ProcessFacts(const Window& window) : window_(window) {}

  model::Process describe(const Snapshot::Process& process, const CpuBalance& balance);

 private:
  const Window window_;
  absl::flat_hash_map<pid_t, int> uses_;
  // For each pid, its latest program and the one that started its process.
  struct Latest {
    std::string id;
    std::string parent;
    bool was_replaced;
  };
  absl::flat_hash_map<pid_t, Latest> latest_;
};

}  // namespace gyre::collector
