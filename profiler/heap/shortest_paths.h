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

// Marks all that the nodes of `queue` from `next` on reach, and appends it. `on_edge` sees each first visit.
template <class OnEdge>
void spread(const Graph& graph, const EdgeSet& followed, std::vector<bool>& reached,
            std::vector<uint32_t>& queue, size_t next, OnEdge on_edge) {
  for (size_t start = next; start < queue.size(); ++start) reached[queue[start]] = true;
  for (; next < queue.size(); ++next) {
    const uint32_t node = queue[next];
    for (const uint32_t edge : graph.edges_of(node)) {
      const uint32_t target = graph.edge_target[edge];
      if (!followed[edge] || reached[target]) continue;
      reached[target] = true;
      queue.push_back(target);
      on_edge(node, edge);
    }
  }
}

// The heads of the leaks, given the nodes that are not leaked.
std::vector<uint32_t> leak_heads(const Graph& graph, const EdgeSet& followed,
                                 const std::vector<bool>& reached);

}  // namespace gyre::heap
