#pragma once

#include "profiler/heap/views/snapshot.h"

namespace gyre::heap {

struct SummaryOptions {
  std::string sort = "retained";  // or "count", "shallow", "depth2", "reachable", "name"
  std::string filter;             // a part of the names of the classes to show
  uint64_t min_size = 0;          // retained
  bool leaked_only = false;
};

// The classes with their counts and sizes, what is leaked, and the biggest single retainers.
std::string summary_view(const Snapshot& snapshot, const SummaryOptions& summary, const ViewOptions& view);

}  // namespace gyre::heap
