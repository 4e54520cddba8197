#pragma once

#include <vector>

#include "profiler/heap/graph.h"

namespace gyre::heap {

// Who dominates whom: a node dominates another when every path from the root to the other passes through it.
//
// Leaked nodes hang below the root by the heads of their leaks, and their edges to live nodes count for
// nothing. In a snapshot from V8 they count as they do in Chrome DevTools.
struct DominatorTree {
  explicit DominatorTree(const Graph& graph);

  std::vector<uint32_t> dominator;  // the immediate one; the root is its own
  std::vector<uint64_t> retained;   // the size of all that a node dominates, itself included
  std::vector<uint32_t> order;      // all nodes, each after its dominator
};

}  // namespace gyre::heap
