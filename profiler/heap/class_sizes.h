#pragma once

#include <vector>

#include "profiler/heap/classes.h"
#include "profiler/heap/dominators.h"

namespace gyre::heap {

// Each size is that of a set of objects, so none counts twice. See also reachable_sizes.h.
struct ClassSizes {
  uint64_t count = 0;
  uint64_t shallow = 0;   // the instances
  uint64_t unused = 0;    // the part of that which containers have reserved and not filled
  uint64_t depth2 = 0;    // the instances and what they point to
  uint64_t retained = 0;  // all that one of the instances dominates
};

std::vector<ClassSizes> class_sizes(const Graph& graph, const Classes& classes, const DominatorTree& tree);

}  // namespace gyre::heap
