#pragma once

#include <vector>

#include "profiler/heap/graph.h"

namespace gyre::heap {

// A breadth-first search from the root, which gives each node one parent edge.
//
// What the root does not reach is leaked. The search goes on from the heads of the leaks: the fewest
// leaked nodes from which all others are reached.
struct ShortestPaths {
  ShortestPaths(const Graph& graph, const EdgeSet& followed);

  // kNone for the root and for the heads of leaks.
  std::vector<uint32_t> parent;
  std::vector<uint32_t> parent_edge;
  std::vector<bool> leaked;
  // All nodes, each after its parent.
  std::vector<uint32_t> order;
};

// The heads of the leaks, given the nodes that are not leaked.
std::vector<uint32_t> leak_heads(const Graph& graph, const EdgeSet& followed,
                                 const std::vector<bool>& reached);

}  // namespace gyre::heap
