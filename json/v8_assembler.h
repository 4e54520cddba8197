#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "json/v8_graph.h"
#include "platform/error.h"

namespace gyre::json {

// What the "snapshot" object of a .heapsnapshot says about the rest.
struct V8Header {
  // The lists of strings in "meta". For "node_types" and "edge_types", the inner list of names.
  std::map<std::string, std::vector<std::string>> lists;
  std::optional<uint64_t> node_count;
  std::optional<uint64_t> edge_count;
  bool julia = false;
};

// Turns the flat lists of numbers of a .heapsnapshot into a graph's columns, and checks them.
class V8Assembler {
 public:
  // In a trace tree, these stand for the brackets around a trace node's children.
  static constexpr uint64_t kOpen = UINT64_MAX;
  static constexpr uint64_t kClose = UINT64_MAX - 1;

  V8Assembler(std::string path, V8Header header, HeapGraph& graph);

  void add_node_field(uint64_t value) {
    node_.values[node_.next] = value;
    if (++node_.next == node_.values.size()) add_node();
  }
  void add_edge_field(uint64_t value) {
    edge_.values[edge_.next] = value;
    if (++edge_.next == edge_.values.size()) add_edge();
  }

  // Once the strings are in the graph too.
  void finish(const std::vector<uint64_t>& trace_functions, const std::vector<uint64_t>& trace_tree);

 private:
  // The record that is being read.
  struct Row {
    std::vector<uint64_t> values;
    size_t next = 0;
  };

  template <class... Args>
  [[noreturn]] void reject(fmt::format_string<Args...> problem, Args&&... args) const {
    fail("{} is not a valid heap snapshot: {}", path_, fmt::format(problem, std::forward<Args>(args)...));
  }
  const std::vector<std::string>& list(const std::string& name) const;
  size_t column(const std::string& list_name, std::string_view field) const;
  std::optional<size_t> column_if_any(const std::string& list_name, std::string_view field) const;
  void add_node();
  void add_edge();
  void check_counts() const;
  void check_names() const;
  void add_traces(const std::vector<uint64_t>& functions, const std::vector<uint64_t>& tree);

  std::string path_;
  V8Header header_;
  HeapGraph& graph_;
  Row node_;
  Row edge_;
  struct {
    size_t type, name, id, size, edge_count;
    std::optional<size_t> trace, unused;
  } node_columns_{};
  struct {
    size_t type, name, target;
  } edge_columns_{};
  std::vector<EdgeType> edge_types_;
};

}  // namespace gyre::json
