#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>
#include <string>
#include <string_view>

#include "profiler/heap/graph.h"

namespace gyre::heap {

// Makes a Graph from nodes and edges that come in any order. A node's edges keep their order.
class GraphBuilder {
 public:
  // The types that a builder gives, by V8's numbers.
  enum class NodeType : uint32_t { kObject = 3, kNative = 8, kSynthetic = 9 };
  static constexpr uint32_t kRoot = 0;

  GraphBuilder();

  // The index of a string, which is stored once.
  uint32_t intern(std::string_view text);

  // Nodes are numbered in order, after the root. A node's id is its number and one.
  uint32_t add_node(NodeType type, uint32_t name, uint64_t size);
  // Adds a named group of roots below the root or another group.
  uint32_t add_group(uint32_t parent, std::string_view name);
  void add_edge(uint32_t owner, EdgeType type, uint32_t name, uint32_t target);

  // The nodes so far, whose names and sizes may still be changed.
  Graph& graph() { return graph_; }
  Graph finish();

 private:
  struct Edge {
    uint32_t owner;
    uint32_t name;
    uint32_t target;
    EdgeType type;
  };

  Graph graph_;
  std::deque<Edge> edges_;
  absl::flat_hash_map<std::string, uint32_t> string_index_;
};

}  // namespace gyre::heap
