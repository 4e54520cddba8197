#include "profiler/heap/shortest_paths.h"

#include <algorithm>

namespace gyre::heap {
namespace {

// Those of `candidates` that no earlier one reaches.
std::vector<uint32_t> first_to_reach(const Graph& graph, const EdgeSet& followed, std::vector<bool> reached,
                                     const auto& candidates) {
  std::vector<uint32_t> chosen;
  std::vector<uint32_t> queue;
  for (const uint32_t node : candidates) {
    if (reached[node]) continue;
    chosen.push_back(node);
    queue = {node};
    spread(graph, followed, reached, queue, 0, [](uint32_t, uint32_t) {});
  }
  return chosen;
}

}  // namespace

// After one pass, a chosen node can be reached only from those chosen later. A pass backwards drops it.
std::vector<uint32_t> leak_heads(const Graph& graph, const EdgeSet& followed,
                                 const std::vector<bool>& reached) {
  std::vector<uint32_t> heads = first_to_reach(graph, followed, reached, graph.nodes());
  std::ranges::reverse(heads);
  heads = first_to_reach(graph, followed, reached, heads);
  std::ranges::reverse(heads);
  return heads;
}

ShortestPaths::ShortestPaths(const Graph& graph, const EdgeSet& followed)
    : parent(graph.node_count(), kNone), parent_edge(graph.node_count(), kNone) {
  const auto set_parent = [&](uint32_t owner, uint32_t edge) {
    parent[graph.edge_target[edge]] = owner;
    parent_edge[graph.edge_target[edge]] = edge;
  };
  std::vector<bool> reached(graph.node_count());
  order.reserve(graph.node_count());
  order.push_back(0);
  spread(graph, followed, reached, order, 0, set_parent);
  leaked = reached;
  leaked.flip();

  const size_t held = order.size();
  for (const uint32_t head : leak_heads(graph, followed, reached)) order.push_back(head);
  spread(graph, followed, reached, order, held, set_parent);
}

}  // namespace gyre::heap
