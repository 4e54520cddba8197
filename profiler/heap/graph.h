#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "json/v8_graph.h"

// Every reader and the capture of a native process give one kind of graph, on which every analysis works.
// No analysis recurses, and each takes time about linear in the graph.
namespace gyre::heap {

using Graph = json::HeapGraph;
using json::EdgeType;
using json::Indices;

// No node, edge or class.
inline constexpr uint32_t kNone = UINT32_MAX;

// One flag for each edge: whether an analysis follows it.
using EdgeSet = std::vector<bool>;

// All edges but the weak ones.
EdgeSet strong_edges(const Graph& graph);

// Whether a node is no object, but the root or a group of roots, such as a global or a stack frame.
bool is_synthetic(const Graph& graph, uint32_t node);

// Whether it is of a native process whose blocks have types from DWARF.
inline bool has_types(const Graph& graph) { return !graph.node_unused.empty(); }

// "next", or "[3]".
std::string edge_label(const Graph& graph, uint32_t edge);

// The calls that allocated a node, innermost first. Empty if they are not known.
std::vector<json::TraceNode> allocation_stack(const Graph& graph, uint32_t node);

// Throws an Error if no node has the id.
uint32_t node_with_id(const Graph& graph, uint64_t id);

}  // namespace gyre::heap
