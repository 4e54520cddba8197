#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace gyre::json {

// Many strings in one allocation.
class StringTable {
 public:
  uint32_t add(std::string_view text) {
    bytes_.append(text);
    ends_.push_back(bytes_.size());
    return size() - 1;
  }
  std::string_view operator[](uint32_t index) const {
    return {bytes_.data() + ends_[index], bytes_.data() + ends_[index + 1]};
  }
  uint32_t size() const { return ends_.size() - 1; }

 private:
  std::string bytes_;
  std::vector<uint64_t> ends_{0};
};

// The numbers from `first` up to `last`, for a range-based loop.
struct Indices {
  struct Iterator {
    uint32_t index;
    uint32_t operator*() const { return index; }
    void operator++() { ++index; }
    bool operator==(const Iterator&) const = default;
  };
  uint32_t first;
  uint32_t last;

  Iterator begin() const { return {first}; }
  Iterator end() const { return {last}; }
  uint32_t size() const { return last - first; }
};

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
};

// A heap as flat arrays, in the shape of V8's snapshots. Node 0 is the root, and every index is in range.
struct HeapGraph {
  static constexpr uint32_t kMaxCount = UINT32_MAX - 1;  // of nodes, edges or strings

  std::vector<uint32_t> node_type;  // an index of type_names
  std::vector<uint32_t> node_name;  // a string
  std::vector<uint64_t> node_id;
  std::vector<uint64_t> node_size;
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
  Indices nodes() const { return {0, node_count()}; }
  Indices edges_of(uint32_t node) const { return {first_edge[node], first_edge[node + 1]}; }
  std::string_view name_of(uint32_t node) const { return strings[node_name[node]]; }
  const std::string& type_of(uint32_t node) const { return type_names[node_type[node]]; }
};

}  // namespace gyre::json
