#include "profiler/heap/v8_rules.h"

#include <charconv>

#include "profiler/heap/shortest_paths.h"

namespace gyre::heap {
namespace {

// Both edges of a pair are named "3 / part of key (K @1) -> value (V @2) pair in WeakMap (table @3)".
bool is_from_weak_map_table(std::string_view edge_name, uint64_t owner_id) {
  constexpr std::string_view kBeforeTable = ") pair in WeakMap (table @";
  if (!edge_name.ends_with(')')) return false;
  const size_t found = edge_name.rfind(kBeforeTable);
  if (found == std::string_view::npos) return false;
  uint64_t table = 0;
  std::from_chars(edge_name.data() + found + kBeforeTable.size(), edge_name.data() + edge_name.size(), table);
  return table == owner_id;
}

bool leads_to_page(const Graph& graph, uint32_t root_edge) {
  const EdgeType type = graph.edge_type[root_edge];
  const uint32_t target = graph.edge_target[root_edge];
  return type == EdgeType::kShortcut || (type == EdgeType::kElement && graph.type_of(target) == "synthetic" &&
                                         graph.name_of(target) == "(Document DOM trees)");
}

// All that the global objects and the documents reach.
std::vector<bool> page_objects(const Graph& graph) {
  std::vector<bool> owned(graph.node_count());
  std::vector<uint32_t> queue;
  for (const uint32_t edge : graph.edges_of(0)) {
    if (leads_to_page(graph, edge)) queue.push_back(graph.edge_target[edge]);
  }
  spread(graph, strong_edges(graph), owned, queue, 0, [](uint32_t, uint32_t) {});
  return owned;
}

}  // namespace

bool is_from_v8(const Graph& graph) {
  for (const uint32_t edge : graph.edges_of(0)) {
    if (graph.name_of(graph.edge_target[edge]) == "(GC roots)") return true;
  }
  return false;
}

EdgeSet holding_edges(const Graph& graph) {
  EdgeSet holding = strong_edges(graph);
  for (const uint32_t node : graph.nodes()) {
    for (const uint32_t edge : graph.edges_of(node)) {
      if (graph.edge_type[edge] != EdgeType::kInternal) continue;
      if (is_from_weak_map_table(graph.strings[graph.edge_name[edge]], graph.node_id[node]))
        holding[edge] = false;
    }
  }
  return holding;
}

EdgeSet dominating_edges(const Graph& graph) {
  EdgeSet dominating = holding_edges(graph);
  const std::vector<bool> of_page = page_objects(graph);
  for (const uint32_t node : Indices{1, graph.node_count()}) {
    for (const uint32_t edge : graph.edges_of(node)) {
      const bool enters_page = !of_page[node] && of_page[graph.edge_target[edge]];
      if (enters_page || graph.edge_type[edge] == EdgeType::kShortcut) dominating[edge] = false;
    }
  }
  return dominating;
}

}  // namespace gyre::heap
