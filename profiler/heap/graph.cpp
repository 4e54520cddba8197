#include "profiler/heap/graph.h"

#include <algorithm>

#include "platform/error.h"

namespace gyre::heap {

EdgeSet strong_edges(const Graph& graph) {
  EdgeSet strong(graph.edge_count(), true);
  for (const uint32_t edge : Indices{0, graph.edge_count()}) {
    if (graph.edge_type[edge] == EdgeType::kWeak) strong[edge] = false;
  }
  return strong;
}

// Node.js gives the type to some real objects too, which have a size.
bool is_synthetic(const Graph& graph, uint32_t node) {
  return graph.node_size[node] == 0 && (node == 0 || graph.type_of(node) == "synthetic");
}

std::string edge_label(const Graph& graph, uint32_t edge) {
  const uint32_t name = graph.edge_name[edge];
  if (name == kNone) return "[?]";  // Julia writes -1 where it does not know the index
  return is_numbered(graph.edge_type[edge]) ? fmt::format("[{}]", name) : std::string(graph.strings[name]);
}

std::vector<json::TraceNode> allocation_stack(const Graph& graph, uint32_t node) {
  std::vector<json::TraceNode> calls;
  if (graph.node_trace.empty()) return calls;
  for (uint32_t trace = graph.node_trace[node]; trace != 0; trace = graph.traces[trace].caller)
    calls.push_back(graph.traces[trace]);
  return calls;
}

uint32_t node_with_id(const Graph& graph, uint64_t id) {
  const auto found = std::ranges::find(graph.node_id, id);
  if (found == graph.node_id.end()) fail("no object has the id {}", id);
  return found - graph.node_id.begin();
}

}  // namespace gyre::heap
