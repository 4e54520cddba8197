#pragma once

#include <absl/container/flat_hash_set.h>

#include <limits>

#include "profiler/model/profile.h"

namespace gyre::model {

// Counts once a live block that several processes have through fork. It is left to an earlier generation if
// there is one, and else to the first heir that is asked about.
class InheritedBlocks {
 public:
  void add_process(const Process& process) {
    double& eldest = families_[process.family].eldest;
    eldest = std::min(eldest, process.generation);
  }

  bool counts_for(const Process& process, const Allocation& block) {
    if (block.origin != Origin::kParent) return true;
    Family& family = families_[process.family];
    return process.generation <= family.eldest && family.counted.emplace(block.address, block.bytes).second;
  }

 private:
  struct Family {
    double eldest = std::numeric_limits<double>::infinity();
    absl::flat_hash_set<std::pair<uint64_t, double>> counted;
  };

  std::map<std::string, Family> families_;
};

}  // namespace gyre::model
