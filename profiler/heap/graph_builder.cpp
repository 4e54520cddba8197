#include "profiler/heap/graph_builder.h"

#include <numeric>

#include "platform/error.h"

namespace gyre::heap {

GraphBuilder::GraphBuilder() {
  graph_.type_names = {"hidden",  "array",  "string", "object", "code",
                       "closure", "regexp", "number", "native", "synthetic"};
  add_node(NodeType::kSynthetic, intern(""), 0);
}

uint32_t GraphBuilder::intern(std::string_view text) {
  const auto [entry, added] = string_index_.try_emplace(std::string(text), graph_.strings.size());
  if (added) graph_.strings.add(text);
  return entry->second;
}

uint32_t GraphBuilder::add_node(NodeType type, uint32_t name, uint64_t size) {
  const uint32_t node = graph_.node_count();
  if (node == Graph::kMaxCount) fail("the heap has more than {} objects", Graph::kMaxCount);
  graph_.node_type.push_back(static_cast<uint32_t>(type));
  graph_.node_name.push_back(name);
  graph_.node_id.push_back(node + 1);
  graph_.node_size.push_back(size);
  graph_.first_edge.push_back(0);
  return node;
}

uint32_t GraphBuilder::add_group(uint32_t parent, std::string_view name) {
  const uint32_t group = add_node(NodeType::kSynthetic, intern(name), 0);
  add_edge(parent, EdgeType::kElement, graph_.first_edge[parent + 1], group);
  return group;
}

// Until `finish`, first_edge[node + 1] is the number of the node's edges.
void GraphBuilder::add_edge(uint32_t owner, EdgeType type, uint32_t name, uint32_t target) {
  if (edges_.size() == Graph::kMaxCount) fail("the heap has more than {} references", Graph::kMaxCount);
  edges_.push_back({owner, name, target, type});
  ++graph_.first_edge[owner + 1];
}

Graph GraphBuilder::finish() {
  std::partial_sum(graph_.first_edge.begin(), graph_.first_edge.end(), graph_.first_edge.begin());
  graph_.edge_type.resize(edges_.size());
  graph_.edge_name.resize(edges_.size());
  graph_.edge_target.resize(edges_.size());
  std::vector<uint32_t> next_place = graph_.first_edge;
  for (; !edges_.empty(); edges_.pop_front()) {
    const Edge& edge = edges_.front();
    const uint32_t place = next_place[edge.owner]++;
    graph_.edge_type[place] = edge.type;
    graph_.edge_name[place] = edge.name;
    graph_.edge_target[place] = edge.target;
  }
  return std::move(graph_);
}

}  // namespace gyre::heap
