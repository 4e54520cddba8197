#pragma once

#include <cstdint>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

#include "json/string_table.h"

namespace gyre::json {

// The numbers from `first` up to `last`, for a range-based loop.
using Indices = std::ranges::iota_view<uint32_t, uint32_t>;

// In V8's own order. Julia has more, which count as kInternal.
enum class EdgeType : uint8_t { kContext, kElement, kProperty, kInternal, kHidden, kShortcut, kWeak };
inline constexpr std::string_view kEdgeTypeNames[] = {"context", "element",  "property", "internal",
                                                      "hidden",  "shortcut", "weak"};

// Whether an edge's name is a number, and not the index of a string.
constexpr bool is_numbered(EdgeType type) { return type == EdgeType::kElement || type == EdgeType::kHidden; }

// One frame of a tree of allocation stacks.
struct TraceNode {
  uint32_t function;  // a string
  uint32_t caller;    // an earlier trace node. The first stands for no stack, and is its own caller
  uint32_t file = 0;  // a string, if there is a line
  uint32_t line = 0;  // counted from 1; 0 if it is not known
};

// A heap as flat arrays, in the shape of V8's snapshots. Node 0 is the root, and every index is in range.
struct HeapGraph {
  static constexpr uint32_t kMaxCount = UINT32_MAX - 1;  // of nodes, edges or strings

  std::vector<uint32_t> node_type;  // an index of type_names
  std::vector<uint32_t> node_name;  // a string
  std::vector<uint64_t> node_id;
  std::vector<uint64_t> node_size;
  // The part of its size that a container has reserved and not filled. Empty unless nodes have DWARF types.
  std::vector<uint64_t> node_unused;
  std::vector<uint32_t> node_trace;     // an index of traces; empty if there are none
  std::vector<uint32_t> first_edge{0};  // one more than there are nodes

  std::vector<EdgeType> edge_type;
  std::vector<uint32_t> edge_name;
  std::vector<uint32_t> edge_target;

  std::vector<std::string> type_names;
  std::vector<TraceNode> traces;
  StringTable strings;

  uint32_t node_count() const { return node_type.size(); }
  uint32_t edge_count() const { return edge_type.size(); }
  Indices nodes() const { return Indices{0, node_count()}; }
  Indices edges_of(uint32_t node) const { return Indices{first_edge[node], first_edge[node + 1]}; }
  std::string_view name_of(uint32_t node) const { return strings[node_name[node]]; }
  const std::string& type_of(uint32_t node) const { return type_names[node_type[node]]; }
};

}  // namespace gyre::json
